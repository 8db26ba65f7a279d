package common

import (
	"reflect"

	"convene/report"
)

// CheckValue refuses a type that cannot be shared between processes.
func CheckValue[T any](name string) error {
	if part := partWithPointer(reflect.TypeOf((*T)(nil)).Elem()); part != nil {
		return Errorf(report.ErrInvalidArgument, name,
			"a shared value cannot hold a %v, since each process has its own addresses; use numbers and arrays", part)
	}
	return nil
}

// partWithPointer returns nil for a type that is plain data.
func partWithPointer(t reflect.Type) reflect.Type {
	switch kind := t.Kind(); {
	case kind >= reflect.Bool && kind <= reflect.Complex128:
		return nil
	case kind == reflect.Array:
		return partWithPointer(t.Elem())
	case kind == reflect.Struct:
		for i := 0; i < t.NumField(); i++ {
			if part := partWithPointer(t.Field(i).Type); part != nil {
				return part
			}
		}
		return nil
	default:
		return t
	}
}
