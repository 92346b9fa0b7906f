# SPDX-License-Identifier: MIT
include ../collection.mk
include $(LIB_MK)
