//! The problems of a pod whose files are damaged, with the commands that get it going again.

use redisop_api::problem::{Problem, Reason};
use redisop_protocol::names::{AGENT_PATH, InstanceName};
use redisop_protocol::report::DataReport;
use redisop_protocol::settings::DATA_DIR;

/// Returns the problem of a pod that waits to start, and has a damaged file.
pub fn problem(name: &InstanceName, pod: &str, data: &DataReport) -> Option<Problem> {
    let exec = format!("kubectl -n {} exec {pod} -c redis -- {AGENT_PATH}", name.namespace);
    let (message, way_out) = match &data.disk.damaged_file {
        _ if !data.server.is_waiting() => return None,
        Some(file) if file.ends_with(".incr.aof") => (
            format!("{pod} cannot start: {file} is damaged"),
            format!(
                "To give up the writes from the damage on, and keep a copy of the file: {exec} truncate-aof {file}"
            ),
        ),
        Some(file) => (
            format!("{pod} cannot start: {file} is damaged"),
            format!("Restore a backup. Or start without this pod's data, and keep its files: {exec} set-data-aside"),
        ),
        None if data.disk.has_damaged_record => (
            format!("{pod} cannot tell how new its data is: {DATA_DIR}/redisop.json is damaged"),
            format!("To rank this copy of the data last: {exec} remove {DATA_DIR}/redisop.json"),
        ),
        None => return None,
    };
    Some(Problem::new(
        Reason::DamagedFile,
        message,
        format!("It syncs anew if another pod becomes the master. {way_out}"),
    ))
}
