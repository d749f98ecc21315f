//! Recognises the values of Bitnami's chart, which have no `kind` to go by.

use super::{Field, Origin};

/// `helm get values` prints one of these headings before the values, and YAML parses it as a key.
pub const HEADINGS: [&str; 2] = ["USER-SUPPLIED VALUES", "COMPUTED VALUES"];
/// Keys that identify this chart's values, because other charts seldom have them.
const TELLTALES: [&str; 10] = [
    "architecture",
    "auth",
    "master",
    "replica",
    "slave",
    "sentinel",
    "usePassword",
    "password",
    "existingSecret",
    "commonConfiguration",
];
/// Keys that show that the values belong to another chart.
const STRANGERS: [&str; 6] =
    ["auth.database", "auth.rootPassword", "primary", "redisStandalone", "redisReplication", "redisCluster"];

/// Finds the chart's values: the whole document, a section of a parent chart's values, or part of a Flux or Argo CD
/// resource. Returns `None` if the document has none.
pub fn values_in(origin: &Origin) -> Option<Field<'_>> {
    let root = origin.root();
    let is_bitnamis = |values: &Field<'_>| {
        let image = values.at("image.repository").peek();
        (image.is_empty() || image.contains("redis")) && !STRANGERS.iter().any(|path| values.at(path).is_set())
    };
    if root.at("kind").is_set() {
        let charts = ["spec.chart.spec.chart", "spec.chart.name", "spec.chartRef.name", "spec.source.chart"];
        let is_redis = ["redis", "bitnami-redis"].contains(&&*root.any(&charts).peek());
        let values = root.any(&["spec.values", "spec.source.helm.valuesObject"]);
        return Some(values).filter(|values| is_redis && is_bitnamis(values));
    }
    let is_telltale = |key: &str| TELLTALES.iter().chain(&HEADINGS).any(|known| known.eq_ignore_ascii_case(key));
    let are_values = |field: &Field<'_>| {
        field.entries().iter().any(|(key, _)| is_telltale(key))
            || field.at("global.redis").is_set()
            || field.at("image.repository").peek().ends_with("/redis")
    };
    let section = Some(root.at("redis")).filter(|section| are_values(section) || section.at("enabled").raw() == true);
    section.or(Some(root).filter(are_values)).filter(is_bitnamis)
}
