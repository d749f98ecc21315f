//! The rules for the name of a resource.

use redisop_protocol::names::is_object_name;

use crate::findings::Findings;

/// Each pod gets a label made of its StatefulSet's name and a hash, and a label value has at most 63 characters.
const LONGEST_STATEFUL_SET: usize = 52;

/// Checks the name of a resource, whose longest StatefulSet has `suffix` after that name.
pub(crate) fn check_name(name: &str, suffix: &str, findings: &mut Findings) {
    let longest = LONGEST_STATEFUL_SET - suffix.len();
    if name.len() > longest {
        let message =
            format!("the name has {} characters, and pods are named after it; use at most {longest}", name.len());
        findings.refuse("metadata.name", message);
    }
    if !is_object_name(name) || name.contains('.') || !name.starts_with(|c: char| c.is_ascii_lowercase()) {
        let message = "Services are named after it; start with a letter, and use lower-case letters, digits and '-'";
        findings.refuse("metadata.name", message);
    }
}
