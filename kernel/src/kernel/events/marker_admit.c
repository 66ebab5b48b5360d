// SPDX-License-Identifier: GPL-2.0
/*
 * The admit list: which processes a marker listener hears.
 */

#include <linux/capability.h>
#include <linux/pid.h>
#include <linux/ptrace.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "marker.h"

#define MARKER_ADMIT_MAX	256

/*
 * A rule and its exceptions; never changed once it is published.
 *
 * The published list holds a reference to each pid, so an entry cannot pass to
 * a later owner of the number. Readers only compare the pointers with their
 * own, which is why the references need not wait for a grace period.
 */
struct marker_admit {
	struct rcu_head	rcu;
	bool		heard;
	unsigned int	nr;
	struct pid	*except[];
};

bool marker_admits_current(struct marker_admit *admit)
{
	struct pid *self = task_tgid(current);
	unsigned int i;

	for (i = 0; i < admit->nr; i++) {
		if (admit->except[i] == self)
			return !admit->heard;
	}
	return admit->heard;
}

void marker_admit_free(struct marker_admit *admit)
{
	unsigned int i;

	if (!admit)
		return;

	for (i = 0; i < admit->nr; i++)
		put_pid(admit->except[i]);
	kfree_rcu(admit, rcu);
}

static bool process_is_live(struct pid *pid)
{
	struct task_struct *leader;

	guard(rcu)();
	leader = pid_task(pid, PIDTYPE_TGID);
	return leader && !(READ_ONCE(leader->exit_state) && thread_group_empty(leader));
}

static struct pid *get_process(pid_t nr)
{
	struct task_struct *task __free(put_task) =
		nr ? find_get_task_by_vpid(nr) : get_task_struct(current);

	if (!task)
		return ERR_PTR(-ESRCH);
	if (!ptrace_may_access(task, PTRACE_MODE_READ_REALCREDS) && !perfmon_capable())
		return ERR_PTR(-EACCES);

	return get_task_pid(task, PIDTYPE_TGID) ?: ERR_PTR(-ESRCH);
}

/* A NULL @pid stands for everybody. */
static int admit_update(struct marker_listener *listener, struct pid *pid,
			bool heard)
{
	struct marker_admit *old, *new;
	unsigned int i, nr;

	guard(mutex)(&listener->admit_lock);
	old = rcu_dereference_protected(listener->admit,
					lockdep_is_held(&listener->admit_lock));
	nr = old && pid ? old->nr : 0;

	new = kzalloc(struct_size(new, except, nr + 1), GFP_KERNEL_ACCOUNT);
	if (!new)
		return -ENOMEM;

	new->heard = pid ? !old || old->heard : heard;
	for (i = 0; i < nr; i++) {
		if (old->except[i] != pid && process_is_live(old->except[i]))
			new->except[new->nr++] = get_pid(old->except[i]);
	}
	if (heard != new->heard)
		new->except[new->nr++] = get_pid(pid);

	if (new->nr > MARKER_ADMIT_MAX) {
		marker_admit_free(new);
		return -ENOSPC;
	}

	rcu_assign_pointer(listener->admit, new);
	marker_admit_free(old);
	return 0;
}

int marker_admit_set(struct marker_listener *listener, pid_t nr, bool heard)
{
	struct pid *pid;
	int ret;

	if (nr < -1)
		return -EINVAL;

	pid = nr == -1 ? NULL : get_process(nr);
	if (IS_ERR(pid))
		return PTR_ERR(pid);

	ret = admit_update(listener, pid, heard);
	put_pid(pid);
	return ret;
}
