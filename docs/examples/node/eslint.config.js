import js from "@eslint/js";

// tsc finds undefined names, and knows Node's.
export default [{ ignores: ["types"] }, js.configs.recommended, { rules: { "no-undef": "off" } }];
