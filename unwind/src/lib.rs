//! Stack traces from a `perf.data`, for any architecture on any host.
