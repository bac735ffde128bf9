//! What Android's simpleperf says about events in its own way.

use crate::bytes::Bytes;
use crate::event::Events;

/// Takes the names from the `META_INFO` section: keys and values in turn, each ended by a NUL. The
/// value of `event_type_info` has a line `NAME,TYPE,CONFIG` for each event.
pub fn name_events(meta_info: &[u8], events: &mut Events) {
    let text = String::from_utf8_lossy(meta_info);
    let strings: Vec<&str> = text.split('\0').collect();
    let entry = strings.as_chunks().0.iter().find(|[key, _]| *key == "event_type_info");
    let lines = entry.into_iter().flat_map(|[_, value]| value.lines());
    for (event, line) in events.all.iter_mut().zip(lines) {
        let (kind, config) = event.counter;
        if let Some(name) = line.strip_suffix(&format!(",{kind},{config}")) {
            event.name = name.into();
        }
    }
}

/// Takes an `EVENT_ID` record: a count, then that many pairs of an event's index and an id.
pub fn add_event_ids(mut body: Bytes, events: &mut Events) -> Option<()> {
    (0..body.u64()?).try_for_each(|_| events.add_id(body.u64()?.try_into().ok()?, body.u64()?))
}
