# SPDX-License-Identifier: MIT
# Everything that puts karena on a machine.

include packaging/install.mk packaging/deb.mk
