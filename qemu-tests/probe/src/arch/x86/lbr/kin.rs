//! Tasks that inherit an event, and a task that becomes another program.

use libc::{CLONE_SIGHAND, CLONE_THREAD, CLONE_VFORK, CLONE_VM, SIGCHLD};

use super::players::{BATCH, Baton, Part, Solo};
use super::source::Source;
use crate::case::{Context, Observed};
use crate::outcome::{Result, ensure};
use crate::perf::flag;

fn ancestor(source: &Source) -> Result<Solo<'_>> {
    Solo::new(source, &source.call_stack()?.with(flag::INHERIT))
}

/// Between a parent and its child the perf core leaves the events on, and swaps their owners.
pub fn swapped_contexts(_: &mut Context) -> Observed {
    let (source, baton) = (Source::find()?, Baton::new()?);
    let swaps = || source.model.map(|model| model.get::<usize>("swaps")).transpose();
    let enough = swaps()?.map(|before| before + BATCH);
    let mut solo = ancestor(&source)?;
    let [parent, child] = [0, 1].map(|index| Part::new(index, 4 + index, true, &mut solo.watch));
    solo.walker.run(|script| {
        script.clone(SIGCHLD, |script| _ = child.play(script.call(&child.chain), &baton, BATCH));
        parent.play(script.call(&parent.chain), &baton, BATCH).wait_for_child()
    })?;
    solo.conclude(BATCH)?;
    ensure!(swaps()? >= enough, "no swap", "the core seldom or never swapped the contexts");
    Ok("whole chains".into())
}

pub fn fork(_: &mut Context) -> Observed {
    fork_under(&Source::find()?)
}

pub fn fork_under(source: &Source) -> Observed {
    let mut solo = ancestor(source)?;
    let [child, later, grandchild, parent] =
        [&[1, 2, 3][..], &[1, 2, 4], &[1, 2, 4], &[1, 2, 3]].map(|chain| solo.watch.expect(chain));
    solo.walker.run(|script| {
        script.call(&[1, 2, 3]).clone(SIGCHLD, |script| {
            script.mark(child).ret(1).call(&[4]).mark(later);
            script.clone(SIGCHLD, |script| _ = script.mark(grandchild)).wait_for_child();
        });
        script.wait_for_child().mark(parent)
    })?;
    solo.conclude(1).map(|()| "the child has its parent's callers".into())
}

pub fn thread(_: &mut Context) -> Observed {
    // The last flag has the parent wait for the thread to end.
    const FLAGS: i32 = CLONE_VM | CLONE_SIGHAND | CLONE_THREAD | CLONE_VFORK;
    let source = Source::find()?;
    let mut solo = ancestor(&source)?;
    let [parent, new, later] = [&[1, 2, 3][..], &[], &[4]].map(|chain| solo.watch.expect(chain));
    solo.walker.run(|script| {
        script.call(&[1, 2, 3]).mark(parent);
        script.clone(FLAGS, |script| _ = script.mark(new).call(&[4]).mark(later))
    })?;
    solo.conclude(1).map(|()| "a new thread has no callers".into())
}

pub fn exec(_: &mut Context) -> Observed {
    let source = Source::find()?;
    let mut solo = Solo::new(&source, &source.call_stack()?)?;
    let [old, new, later] = [&[1, 2, 3][..], &[], &[4]].map(|chain| solo.watch.expect(chain));
    solo.walker.run(|script| script.call(&[1, 2, 3]).mark(old))?;
    solo.walker.exec()?;
    solo.walker.run(|script| script.mark(new).call(&[4]).mark(later))?;
    solo.conclude(1).map(|()| "a new program has no callers".into())
}
