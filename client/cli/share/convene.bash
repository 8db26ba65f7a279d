# shellcheck shell=bash
# Completion of convene(1). Commands and options come from its help. Names come from the directory, so it never
# blocks on a daemon.

# Offers those of the candidates after $1 that begin with it. They are never expanded.
_convene_offer() {
  local typed=$1 candidate quoted
  shift
  for candidate; do
    printf -v quoted %q "$candidate"
    [[ $quoted == "$typed"* || $candidate == "${typed#[\"\']}"* ]] && COMPREPLY+=("$quoted")
  done
  return 0
}

_convene_offer_paths() {
  compopt -o filenames 2>/dev/null
  mapfile -t COMPREPLY < <(compgen -A "$1" -- "$2")
}

_convene_offer_names() {
  local file
  for file in "$2"/*; do
    [[ -f $file ]] && _convene_offer "$1" "${file##*/}"
  done
}

_convene() {
  local typed=${COMP_WORDS[COMP_CWORD]} directory=${CONVENE_DIR:-/dev/shm/convene-$EUID}
  local command='' name='' option='' word at
  local help commands
  help=$(convene --help)
  mapfile -t commands < <(sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) .*/\1/p' <<<"$help")
  COMPREPLY=()
  [[ $typed == = ]] && typed=''

  for ((at = 1; at < COMP_CWORD; at++)); do
    word=${COMP_WORDS[at]}
    if [[ $word == [=:] ]]; then # Bash splits "--dir=D" and "HOST:PORT" here.
      option=${option:-continued}
    elif [[ $option ]]; then
      [[ $option == --dir ]] && directory=$word
      option=''
    elif [[ $word == -- ]]; then
      if ((at + 1 == COMP_CWORD)); then
        _convene_offer_paths command "$typed"
      else
        _convene_offer_paths file "$typed"
      fi
      return
    elif [[ $word == -* ]]; then
      # In the help, one space and a capital follow an option that takes a value.
      [[ $help =~ \ "$word"(,\ [-a-z]+)?\ [A-Z] ]] && option=$word
    elif [[ $command ]]; then
      name=$word
    elif [[ " ${commands[*]} " == *" $word "* ]]; then
      command=$word
      help+=$'\n'$(convene "$command" --help)
    fi
  done

  local options
  mapfile -t options < <(sed -En 's/^  (-., )?(--[-a-z]+) .*/\2/p' <<<"$help")
  if [[ $option == --dir ]]; then
    _convene_offer_paths directory "$typed"
  elif [[ $option == --tls-* ]]; then
    _convene_offer_paths file "$typed"
  elif [[ $option == --leftovers ]]; then
    _convene_offer "$typed" leave wait kill
  elif [[ $option == --then || $option == --peers ]]; then
    _convene_offer_names "$typed" "$directory"
  elif [[ $option ]]; then
    return
  elif [[ $name && $help == *'-- CMD...'* && $typed != --?* ]]; then
    COMPREPLY=(--)
  elif [[ $typed == -* ]]; then
    _convene_offer "$typed" "${options[@]}"
  elif [[ ! $command ]]; then
    _convene_offer "$typed" "${commands[@]}"
  elif [[ ! $name && $help == *'[OPTIONS] NAME'* ]]; then
    _convene_offer_names "$typed" "$directory"
  fi
  return 0
}

complete -F _convene convene
