// SPDX-License-Identifier: MIT
/* A library that holds pointers. Its TLS is too large to be static, so it is made on demand. */

void *in_data = &in_data;
void *in_bss;
static __thread void *in_tls[1024];

void **tls_word(void)
{
	return &in_tls[1023];
}
