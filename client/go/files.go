package convene

// #include <sys/resource.h>
//
// static rlim_t first_limit;
// // It runs before Go's runtime starts.
// __attribute__((constructor)) static void note_first_limit(void) {
//   struct rlimit files;
//   if (getrlimit(RLIMIT_NOFILE, &files) == 0) first_limit = files.rlim_cur;
// }
// static rlim_t get_first_limit(void) { return first_limit; }
import "C"

import (
	_ "os" // In Go 1.19, this is what raises the limit.
	"syscall"
)

var raisedFileLimit = fileLimit()

func fileLimit() (files syscall.Rlimit) {
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files)
	return files
}

// fileLimitForPrograms returns the soft limit on open files that this process was started with, or 0 if it has set
// one of its own. Go's runtime raises that limit, which breaks programs that use select, so package os/exec does the
// same.
func fileLimitForPrograms() uint64 {
	if fileLimit() != raisedFileLimit {
		return 0
	}
	return uint64(C.get_first_limit())
}
