//! The loopback interface, without which no service can be reached.

use rustix::net::{AddressFamily, SendFlags, SocketType, send, socket};

/// Brings it up, as `ip link set lo up` would. A kernel may have no network at all.
pub fn bring_up() -> rustix::io::Result<()> {
    const RTM_SETLINK: u16 = 19;
    const NLM_F_REQUEST: u16 = 1;
    const LOOPBACK_INDEX: u32 = 1;
    const IFF_UP: u32 = 1;
    // An `nlmsghdr`: the size, the kind and the flags, then no number and no sender.
    let mut request = 32u32.to_ne_bytes().to_vec();
    request.extend([RTM_SETLINK, NLM_F_REQUEST].into_iter().flat_map(u16::to_ne_bytes));
    // An `ifinfomsg`: no family or type, then the index, the flags, and which of those change.
    request
        .extend([0, 0, 0, LOOPBACK_INDEX, IFF_UP, IFF_UP].into_iter().flat_map(u32::to_ne_bytes));
    send(socket(AddressFamily::NETLINK, SocketType::RAW, None)?, &request, SendFlags::empty())
        .map(drop)
}
