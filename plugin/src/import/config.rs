//! Translates the lines of a `redis.conf` or a `sentinel.conf` into fields of the spec.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Input;
use super::draft::Draft;
use super::origin::{Family, Field};

const REPEATABLE: [&str; 3] = ["save", "client-output-buffer-limit", "loadmodule"];

/// Server settings by name. Read them in the server's order: a later value wins, unless the setting is repeatable.
#[derive(Default)]
pub struct Settings<'a>(BTreeMap<String, (Vec<String>, Field<'a>)>);

impl<'a> Settings<'a> {
    /// Reads settings from text, a list of lines, or a map.
    pub fn read(&mut self, from: &Field<'a>) {
        match from.raw() {
            Value::Array(_) => from.items().iter().for_each(|item| self.read(item)),
            Value::Object(_) => {
                for (name, field) in from.entries() {
                    let value = match field.raw() {
                        Value::Bool(_) => field.flag().map(|on| if on { "yes" } else { "no" }.to_owned()),
                        _ => field.text(),
                    };
                    value.into_iter().for_each(|value| self.add(name, &value, &field));
                }
            }
            _ => from.text().iter().flat_map(|text| text.lines()).for_each(|line| self.read_line(line, from)),
        }
    }

    /// Reads settings from command-line flags. A flag's value may be the next item of the list.
    pub fn read_flags(&mut self, from: &Field<'a>) {
        let words: Vec<String> =
            from.items().iter().filter_map(Field::text).chain(from.raw().as_str().map(str::to_owned)).collect();
        from.take();
        format!(" {}", words.join(" ")).split(" --").for_each(|line| self.read_line(line, from));
    }

    /// Reads settings from these keys of the ConfigMap that the field names, if that ConfigMap is in the input.
    pub fn read_config_map(&mut self, name: &Field<'a>, keys: &[&str], input: &'a Input<'a>) {
        let found = input.beside(name.origin, Family::ConfigMap).find(|map| map.name() == name.peek());
        let texts: Vec<String> =
            found.iter().flat_map(|map| keys.iter().map(|key| map.root().at("data").child(key).peek())).collect();
        match found {
            _ if !name.is_set() => {}
            None => name.leave("that ConfigMap is not in the input; add its file, or put its settings in spec.config"),
            Some(_) if texts.concat().is_empty() => name.leave(format!("that ConfigMap has no key {}", keys[0])),
            Some(_) => {
                name.take();
                texts.iter().flat_map(|text| text.lines()).for_each(|line| self.read_line(line, name));
            }
        }
    }

    fn read_line(&mut self, line: &str, from: &Field<'a>) {
        let line = line.trim();
        if line.starts_with("{{") || line.contains(" {{") {
            from.reject("a line of it is a template, which only Helm can fill in");
        } else if !line.is_empty() && !line.starts_with('#') {
            let (name, value) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
            self.add(name, unquoted(value.trim()), from);
        }
    }

    fn add(&mut self, name: &str, value: &str, from: &Field<'a>) {
        let name = name.to_lowercase();
        let adds = REPEATABLE.contains(&name.as_str()) && !value.is_empty();
        let mut values = self.0.remove(&name).filter(|_| adds).map(|(values, _)| values).unwrap_or_default();
        values.retain(|earlier| !earlier.is_empty() && earlier != value);
        values.push(value.to_owned());
        self.0.insert(name, (values, from.clone()));
    }

    /// Writes the settings into the draft. Set the resource's password first, since it overrides `requirepass`.
    pub fn write(self, draft: &mut Draft<'a>) {
        for (name, (values, from)) in self.0 {
            let (last, number) = (values.concat(), values.concat().parse::<i32>().ok());
            match name.as_str() {
                "requirepass" if !draft.has("spec.auth") && !last.is_empty() => draft.keep_password(&last),
                "loadmodule" if last.contains("/opt/bitnami/") => {
                    from.reject("the stock image has no modules at that path")
                }
                "min-replicas-to-write" | "min-slaves-to-write" if number.is_some() && draft.name.kind.is_redis() => {
                    draft.put("spec.minReplicasToWrite", number, &from);
                }
                "cluster-node-timeout" if number.is_some() && !draft.name.kind.is_redis() => {
                    draft.put("spec.nodeTimeout", Some(format!("{last}ms")), &from);
                }
                "cluster-preferred-endpoint-type" if !draft.name.kind.is_redis() => {
                    draft.put("spec.announce", Some(announced(last.eq_ignore_ascii_case("hostname"))), &from);
                }
                _ if values.len() == 1 => draft.put_under("spec.config", &name, Some(last), &from),
                _ => draft.put_under("spec.config", &name, Some(values), &from),
            }
        }
    }
}

/// Translates `sentinel.conf` lines, which may omit the leading `sentinel` and the master's name.
pub fn sentinel<'a>(draft: &mut Draft<'a>, from: &Field<'a>) {
    if from.raw().is_array() {
        return from.items().iter().for_each(|item| sentinel(draft, item));
    }
    for line in from.text().unwrap_or_default().lines().map(|line| line.trim().to_lowercase()) {
        let words: Vec<&str> = line.split_whitespace().skip_while(|word| *word == "sentinel").collect();
        let number = words.last().and_then(|word| word.parse::<i32>().ok());
        let millis = number.map(|millis| format!("{millis}ms"));
        match (words.first().copied(), number) {
            (None, _) => {}
            (Some(word), _) if word.starts_with('#') => {}
            (Some("down-after-milliseconds"), Some(_)) => draft.put("spec.sentinel.downAfter", millis, from),
            (Some("failover-timeout"), Some(_)) => draft.put("spec.sentinel.failoverTimeout", millis, from),
            (Some("parallel-syncs"), Some(_)) => draft.put("spec.sentinel.parallelSyncs", number, from),
            (Some("quorum"), Some(_)) => draft.put("spec.sentinel.quorum", number, from),
            (Some("announce-hostnames"), _) => {
                draft.put("spec.announce", Some(announced(words.last() == Some(&"yes"))), from);
            }
            (Some("resolve-hostnames"), _) => {}
            (Some(word), _) => from.reject(format!("the Sentinels' {word} cannot be chosen")),
        }
    }
}

/// Translates a switch that has clients given host names.
pub fn announce<'a>(draft: &mut Draft<'a>, switch: &Field<'a>) {
    draft.put("spec.announce", switch.flag().map(announced), switch);
}

fn announced(is_hostname: bool) -> &'static str {
    if is_hostname { "Hostname" } else { "Address" }
}

fn unquoted(value: &str) -> &str {
    let within = |quote: char| value.strip_prefix(quote)?.strip_suffix(quote).filter(|inner| !inner.contains(quote));
    within('"').or_else(|| within('\'')).unwrap_or(value)
}
