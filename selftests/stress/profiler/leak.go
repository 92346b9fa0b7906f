// SPDX-License-Identifier: MIT
// Keeps 10 MB of C memory, and then allocates from goroutines until its input ends.
package main

/*
#include <stdlib.h>
static void *kept;
__attribute__((noinline)) void keep_in_c(void) { void **block = malloc(1000); *block = kept; kept = block; }
__attribute__((noinline)) void churn_in_c(void) { void *volatile block = malloc(1000); free(block); }
*/
import "C"

import (
	"fmt"
	"io"
	"os"
	"time"
)

func main() {
	for i := 0; i < 10000; i++ {
		C.keep_in_c()
	}
	for i := 0; i < 4; i++ {
		go func() {
			for ; ; time.Sleep(time.Millisecond) {
				for j := 0; j < 100; j++ {
					C.churn_in_c()
				}
			}
		}()
	}
	fmt.Println("ready")
	io.Copy(io.Discard, os.Stdin)
}
