# SPDX-License-Identifier: MIT
WHERE_runner := native
