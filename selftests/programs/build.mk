# SPDX-License-Identifier: MIT
PACKAGES_programs := g++ python3 redis-server redis-tools sqlite3
WHERE_programs/mallctl_test := native
