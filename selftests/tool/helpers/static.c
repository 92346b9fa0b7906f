// SPDX-License-Identifier: MIT
/* A statically linked program that is known by its exit status. */
int main(void)
{
	return 7;
}
