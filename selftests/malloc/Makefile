# SPDX-License-Identifier: MIT
TEST_GEN_FILES := plugins
include ../collection.mk
include $(LIB_MK)
