//! `-o github`: workflow commands, which GitHub Actions shows as annotations on the lines of a pull request.

use super::remarks::Remark;
use crate::documents::Position;
use crate::terminal::plain;

/// Renders one command for each remark.
pub fn report(remarks: &[Remark<'_>]) -> String {
    let command = |Remark { level, position: Position { file, line, column }, message, .. }: &Remark<'_>| {
        let file = escaped(&plain(file.trim_start_matches("./"))).replace(':', "%3A").replace(',', "%2C");
        format!("::{} file={file},line={line},col={column},title=redisop::{}\n", level.as_str(), escaped(message))
    };
    remarks.iter().map(command).collect()
}

/// Line breaks would need escaping too, but a remark has none.
fn escaped(text: &str) -> String {
    text.replace('%', "%25")
}
