// SPDX-License-Identifier: GPL-2.0-only
#include "../../layout.h"
#include "helpers.h"

static void __used frame(void)
{
	STRUCT(pt_regs);
	FIELD(pt_regs, uregs);
	END();
}
