/// What a [`Frame`](crate::Frame) stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FrameKind {
    /// A function of the task's.
    User,
    /// A function that was inlined into the next frame's.
    Inlined,
    /// A function of the kernel's.
    Kernel,
    /// The trampoline that a signal handler returns to. The next frame was interrupted.
    Sigreturn,
    /// No function: the sample excludes the kernel, but was taken there.
    Skid,
    /// No function: what the thread was doing, such as `[blocked]`, in a
    /// [`Measure`](crate::Measure) of time.
    State,
}
