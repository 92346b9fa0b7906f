// SPDX-License-Identifier: MIT
// Pairs of new and delete, right and wrong, by name.
#include <cstdlib>
#include <new>
#include <string>

namespace shapes
{
struct Base {
	long sides;
};

struct Derived : Base {
	long more[4];
};

struct alignas(256) Aligned {
	char byte;
};

template <typename T> T *hide(T *pointer)
{
	__asm__ volatile("" : "+r"(pointer) : : "memory");
	return pointer;
}

// Each parameter is a template of two of the one before, so its name would fill the memory.
long *endless_name() __asm__(
	"_Z1f1p1AIS_S_E"
	"S0_IS1_S1_ES0_IS2_S2_ES0_IS3_S3_ES0_IS4_S4_ES0_IS5_S5_ES0_IS6_S6_ES0_IS7_S7_E"
	"S0_IS8_S8_ES0_IS9_S9_ES0_ISA_SA_ES0_ISB_SB_ES0_ISC_SC_ES0_ISD_SD_ES0_ISE_SE_E"
	"S0_ISF_SF_ES0_ISG_SG_ES0_ISH_SH_ES0_ISI_SI_ES0_ISJ_SJ_ES0_ISK_SK_ES0_ISL_SL_E"
	"S0_ISM_SM_ES0_ISN_SN_ES0_ISO_SO_ES0_ISP_SP_ES0_ISQ_SQ_ES0_ISR_SR_ES0_ISS_SS_E"
	"S0_IST_ST_ES0_ISU_SU_ES0_ISV_SV_ES0_ISW_SW_ES0_ISX_SX_ES0_ISY_SY_ES0_ISZ_SZ_E");

long *endless_name()
{
	return hide(new long);
}

void pair(const std::string &name)
{
	if (name == "array_delete")
		delete hide(new long[4]);
	if (name == "new_free")
		free(hide(new long));
	if (name == "malloc_delete")
		delete[] hide(static_cast<char *>(malloc(8)));
	if (name == "endless_name")
		free(endless_name());
	if (name == "sliced")
		delete hide<Base>(new Derived);
	delete hide(new Derived);
	delete[] hide(new std::string[3]);
	delete hide(new Aligned);
	delete[] hide(new Aligned[2]);
	delete hide(new (std::nothrow) long);
	delete[] hide(new (std::nothrow) Aligned[2]);
}
} // namespace shapes

#ifdef REPLACE_NEW
void *operator new(size_t bytes)
{
	return malloc(bytes);
}
#endif

int main(int, char **argv)
{
	shapes::pair(argv[1]);
}
