//! Validates the entries of `allowedClients[].clients`. Ganesha takes them unquoted, and drops the whole export if it
//! cannot parse one, so this follows Ganesha's grammar strictly.

use std::net::IpAddr;

use crate::spelling::quoted;

/// Returns true if the entry matches every client.
pub fn is_everyone(entry: &str) -> bool {
    entry == "*" || entry.eq_ignore_ascii_case("all")
}

/// Checks one entry. The error quotes it and says how to fix it.
pub fn check(entry: &str) -> Result<(), String> {
    flaw(entry).map_or(Ok(()), |flaw| Err(format!("{} {flaw}", quoted(entry))))
}

fn flaw(entry: &str) -> Option<&'static str> {
    const FORMS: &str =
        "is not a client; give one address, network (10.0.0.0/8), host name, pattern (*.example.com) or @netgroup";
    let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    let starts_well = |name: &str| name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    if let Some((address, prefix)) = entry.split_once('/') {
        let Ok(address) = address.parse::<IpAddr>() else {
            return Some("has no valid address before the /; write it like 10.0.0.0/8");
        };
        let length = prefix.parse::<u8>().ok().filter(|length| length.to_string() == prefix);
        return match (length, address.is_ipv4()) {
            (Some(0), _) => Some("has a prefix length that Ganesha cannot read; write * for every client"),
            (Some(1..=32), true) | (Some(1..=99), false) => None,
            (Some(100..=128), false) => {
                Some("has a prefix length that Ganesha cannot read; use up to /99, or list the addresses")
            }
            _ => Some("has no valid prefix length; use /1 to /32 for IPv4, and up to /99 for IPv6"),
        };
    }
    match entry.strip_prefix('@') {
        _ if entry.len() > 253 => Some(FORMS),
        Some(netgroup) => (!starts_well(netgroup) || !is_name(netgroup)).then_some(FORMS),
        None if entry == "0.0.0.0" => Some("means every client to Ganesha; write * if you want that"),
        None if entry.parse::<IpAddr>().is_ok() => None,
        None if entry.contains(['*', '?', '[']) => {
            (!without_wildcards(entry).is_some_and(|rest| is_name(&rest))).then_some(FORMS)
        }
        None if !is_name(entry) || entry.split('.').any(str::is_empty) => Some(FORMS),
        None if !entry.contains(|c: char| c.is_ascii_alphabetic()) => {
            Some("is no valid address; write it like 10.0.0.7")
        }
        None if !starts_well(entry)
            || ["yes", "no", "on", "off", "true", "false"].contains(&&*entry.to_lowercase()) =>
        {
            Some("is a host name that Ganesha reads as a number or a switch; give the host's address")
        }
        None => None,
    }
}

/// Returns the pattern without `*`, `?` and the brackets of its ranges, or `None` if a range is empty or unclosed.
fn without_wildcards(pattern: &str) -> Option<String> {
    let mut parts = pattern.split('[');
    let mut rest = parts.next()?.replace(['*', '?'], "");
    for part in parts {
        let (range, after) = part.split_once(']')?;
        rest += Some(range.strip_prefix('!').unwrap_or(range)).filter(|range| !range.is_empty())?;
        rest += &after.replace(['*', '?'], "");
    }
    Some(rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_is_accepted() {
        for entry in [
            "*",
            "all",
            "10.0.0.7",
            "10.0.0.0/8",
            "10.0.0.7/32",
            "fd00::1",
            "fd00::/64",
            "node-1.example.com",
            "@admins",
            "*.example.com",
            "10.0.0.*",
            "web[!0-3]?",
        ] {
            assert_eq!(check(entry), Ok(()));
        }
    }

    #[test]
    fn the_rest_is_refused_with_its_cause() {
        for (entry, cause) in [
            ("", "not a client"),
            ("a, b", "not a client"),
            ("a;}", "not a client"),
            ("a\n", "not a client"),
            ("a..b", "not a client"),
            ("@", "not a client"),
            ("web[1", "not a client"),
            ("web[]", "not a client"),
            ("fd00:::1", "not a client"),
            ("10.0.0.256", "no valid address"),
            ("10.0.0", "no valid address"),
            ("host/8", "no valid address"),
            ("10.0.0.0/33", "no valid prefix"),
            ("10.0.0.0/08", "no valid prefix"),
            ("0.0.0.0/0", "write *"),
            ("0.0.0.0", "write *"),
            ("fd00::1/128", "list the addresses"),
            ("1st.example.com", "give the host's address"),
            ("On", "give the host's address"),
        ] {
            assert!(check(entry).is_err_and(|message| message.contains(cause)), "{entry}: {:?}", check(entry));
        }
    }
}
