// SPDX-License-Identifier: GPL-2.0-only
/*
 * Has the kernel use the vector unit in each page fault of one task, as crypto
 * or RAID code may. It fills the registers with a pattern of its own, and lets
 * the test PMU overflow. For the rest of that fault the task's own registers
 * are only in memory.
 *
 * The ioctl of /dev/vector_use names the task. Closing the file ends it.
 */
#include <linux/fs.h>
#include <linux/init.h>
#include <linux/miscdevice.h>
#include <linux/perf_event.h>

#include "skid_pmu.h"

#define VECTOR_USE_IN_FAULTS_OF	_IO('v', 1)

#define FIRST_16	".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15"
#define ALL_32		FIRST_16 ", 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31"

static void overflow_here(void)
{
	struct pt_regs regs = {};
	unsigned long flags;

	perf_fetch_caller_regs(&regs);
	local_irq_save(flags);
	skid_interrupt(&regs);
	local_irq_restore(flags);
}

#if defined(CONFIG_X86)
#include <asm/fpu/api.h>

static void use_unit(void)
{
	kernel_fpu_begin();
	asm volatile(FIRST_16 "\n pcmpeqb %xmm\\n, %xmm\\n\n .endr");
	if (boot_cpu_has(X86_FEATURE_AVX))
		asm volatile(FIRST_16 "\n vinsertf128 $1, %xmm\\n, %ymm\\n, %ymm\\n\n .endr");
	overflow_here();
	kernel_fpu_end();
}
#elif defined(CONFIG_ARM64)
#include <asm/simd.h>

static void use_unit(void)
{
	struct user_fpsimd_state state;

	kernel_neon_begin(&state);
	asm volatile(__FPSIMD_PREAMBLE ALL_32 "\n movi v\\n\\().16b, #0xff\n .endr");
	overflow_here();
	kernel_neon_end(&state);
}
#else
#include <asm/vector.h>

static void use_unit(void)
{
	kernel_vector_begin();
	asm volatile(".option push\n .option arch, +zve32x\n vsetvli t0, x0, e8, m1, ta, ma\n"
		     ALL_32 "\n vmv.v.i v\\n, -1\n .endr\n .option pop" : : : "t0");
	overflow_here();
	kernel_vector_end();
}
#endif

static void on_fault(struct perf_event *event, struct perf_sample_data *data, struct pt_regs *regs)
{
	use_unit();
}

static long vector_use_ioctl(struct file *file, unsigned int cmd, unsigned long pid)
{
	struct perf_event_attr attr = {
		.type		= PERF_TYPE_SOFTWARE,
		.size		= sizeof(attr),
		.config		= PERF_COUNT_SW_PAGE_FAULTS,
		.sample_period	= 1,
		.exclude_kernel	= 1,
	};
	struct perf_event *event;
	struct task_struct *task;

	if (cmd != VECTOR_USE_IN_FAULTS_OF || file->private_data)
		return -ENOTTY;

	task = find_get_task_by_vpid(pid);
	if (!task)
		return -ESRCH;

	event = perf_event_create_kernel_counter(&attr, -1, task, on_fault, NULL);
	put_task_struct(task);
	if (IS_ERR(event))
		return PTR_ERR(event);

	file->private_data = event;
	return 0;
}

static int vector_use_open(struct inode *inode, struct file *file)
{
	file->private_data = NULL;
	return 0;
}

static int vector_use_release(struct inode *inode, struct file *file)
{
	return file->private_data ? perf_event_release_kernel(file->private_data) : 0;
}

static const struct file_operations vector_use_fops = {
	.open		= vector_use_open,
	.unlocked_ioctl	= vector_use_ioctl,
	.release	= vector_use_release,
};

static struct miscdevice vector_use_device = {
	.minor	= MISC_DYNAMIC_MINOR,
	.name	= "vector_use",
	.fops	= &vector_use_fops,
	.mode	= 0400,
};
builtin_misc_device(vector_use_device);
