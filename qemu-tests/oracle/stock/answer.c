// SPDX-License-Identifier: GPL-2.0-only
/* Answers the questions of tests/stock.rs, which lays out both structs. */

struct machine machine;
struct x86_perf_regs user;

static struct {
	struct machine machine;
	u64 mask;
	u64 nmi_sp_offset;
	u64 has_xmm;
	u64 xmm[32];
	char frame[512];
} question;

static void say(u64 word)
{
	fwrite(&word, sizeof(word), 1, stdout);
}

static void answer(void)
{
	static struct pt_regs interrupted;
	struct perf_regs seen;
	int index;

	say(sizeof(struct pt_regs));
	say(-perf_reg_validate(question.mask));
	say(perf_reg_abi(current));

	for (index = -2; index < 66; index++) {
		machine.warned = 0;
		say(perf_reg_value(&user.regs, index));
		say(machine.warned);
	}

#ifdef CONFIG_X86_64
	interrupted.sp = (uintptr_t)&user.regs + question.nmi_sp_offset;
#endif
	perf_get_regs_user(&seen, &interrupted);
	say(seen.abi);
	for (index = 0; index < 24; index++)
		say(seen.regs ? perf_reg_value(seen.regs, index) : 0);
}

int main(void)
{
	while (fread(&question, sizeof(question), 1, stdin)) {
		machine = question.machine;
		memcpy(&user.regs, question.frame, sizeof(user.regs));
		user.xmm_regs = question.has_xmm ? question.xmm : NULL;
		answer();
		fflush(stdout);
	}
	return 0;
}
