use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value;

const HEAD: &str = "apiVersion: redisop.dev/v1alpha1\nkind: Redis\nmetadata: {name: cache}\n";
const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/examples");

/// The exit status, the standard output and the standard error. There is no cluster to be found.
fn check(args: &[&str], input: impl AsRef<[u8]>) -> (i32, String, String) {
    let run = || -> anyhow::Result<_> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_kubectl-redisop"));
        command.arg("check").args(args).env("KUBECONFIG", "/nonexistent");
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        // It stops reading at its limit.
        let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input.as_ref()));
        let output = child.wait_with_output()?;
        Ok((output.status.code().unwrap_or(-1), String::from_utf8(output.stdout)?, String::from_utf8(output.stderr)?))
    };
    run().expect("the plugin runs")
}

fn entries(args: &[&str], input: impl AsRef<[u8]>) -> Vec<Value> {
    let (_, stdout, stderr) = check(&[args, &["-o", "json"]].concat(), input);
    serde_json::from_str(&stdout).expect(&stderr)
}

#[test]
fn faults_point_at_their_lines_and_show_no_secret() {
    let input = format!(
        "# Größe\nkind: ConfigMap\n---\n{HEAD}spec:\n  replcias: 3\n  storage: {{size: 1Gi}}\n  config:\n    requirepass: hunter2\n    \
         \"a\\e[2J\": 1\n  sentinel:\n    replicas: 4\n    pdb: {{maxUnavailable: 2}}\n---\n\
         apiVersion: redisop.dev/v1alpha1\nkind: NFSServer\nmetadata: {{name: files}}\nspec:\n  exports:\n    - name: a\n      \
         server: {{accessMode: ReadWriteMany}}\n"
    );
    let (code, stdout, _) = check(&["-f", "-"], input);
    assert_eq!(code, 1);
    insta::assert_snapshot!(stdout);
}

#[test]
fn the_examples_read_alike_however_they_are_saved() {
    for name in ["durable", "failover", "haproxy", "minimal", "nfs", "policy"] {
        let clean = std::fs::read_to_string(format!("{EXAMPLES}/{name}.yaml")).unwrap();
        let expected = entries(&["-f", "-"], &clean);
        assert!(expected.len() == 1 && expected[0]["allowed"] == true, "{expected:?}");
        let marked = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
        let as_json: Value = serde_saphyr::from_str(&clean).unwrap();
        let variants: [Vec<u8>; 6] = [
            marked.clone().into(),
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            format!("---\n---\n# nothing\n---\n{marked}---\nnull\n---\n").into(),
            format!("{{\"kind\": \"Secret\"}}\n{as_json:#}").into(),
            format!("{{\"apiVersion\": \"v1\", \"kind\": \"List\", \"items\": [{{}}, {as_json}]}}").into(),
        ];
        for (index, variant) in variants.iter().enumerate() {
            assert_eq!(entries(&["-f", "-"], variant), expected, "{name}, variant {index}");
        }
    }
    let with_nulls = entries(&["-f", "-"], format!("{HEAD}spec:\n  haproxy:\n  storage:\n  sentinel:\n    pdb:\n"));
    assert_eq!(with_nulls, entries(&["-f", "-"], format!("{HEAD}spec: {{}}")));
}

#[test]
fn what_is_nearly_ours_is_refused_and_the_rest_is_passed_over() {
    for (from, to, field, reason) in [
        ("kind: Redis", "kind: redis", "kind", "did you mean Redis?"),
        ("v1alpha1", "v1", "apiVersion", "write exactly"),
        ("redisop.dev", "redisops.dev", "apiVersion", "write exactly"),
        ("apiVersion", "apiversion", "apiVersion", "write exactly"),
        ("name: cache", "labels: {}", "metadata.name", "missing"),
        ("name: cache", "name: cache, namspace: a", "metadata.namspace", "did you mean namespace?"),
    ] {
        let errors = &entries(&["-f", "-"], HEAD.replace(from, to))[0]["errors"];
        assert!(errors[0]["field"] == field && errors[0]["message"].to_string().contains(reason), "{errors}");
    }
    let typed_list =
        "apiVersion: redisop.dev/v1alpha1\nkind: RedisList\nitems: [{metadata: {name: a}, spec: {replicas: 99}}]";
    assert_eq!(entries(&["-f", "-"], typed_list)[0]["errors"][0]["field"], "spec.replicas");
    let others = "apiVersion: other.example/v1\nkind: Redis\n---\nreplicaCount: 3\n---\n- a\n---\ntext\n";
    assert_eq!(check(&["-f", "-", "-o", "json"], others), (0, "[]\n".into(), String::new()));
}

#[test]
fn a_file_that_cannot_be_read_gets_its_cause() {
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(","));
    let bomb = "a0: &a0 [x]\n".to_owned() + &(1..30).map(level).collect::<String>();
    let inputs: [(Vec<u8>, &str); 10] = [
        (bomb.into(), "past a limit"),
        (format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(10_000)).into(), "past a limit"),
        ("[".repeat(100_000).into(), "past a limit"),
        (vec![b' '; (16 << 20) + 1], "more than 16 MiB"),
        (format!("{HEAD}spec:\n\treplicas: 3\n").into(), "<stdin>:5:2: this cannot be read as YAML or JSON: tabs"),
        (format!("{HEAD}spec:\n  {{{{- if .on }}}}\n").into(), "render it first"),
        (
            format!("{HEAD}spec:\n  replicas:\u{a0}3\n  paused: true\n").into(),
            "line 5 has a no-break space (U+00A0) at column 12",
        ),
        (format!("{HEAD}spec:\n  paused: true\n  replicas:\u{2009}3\n").into(), "line 6 has a special space (U+2009)"),
        (b"name: gr\xf6\xdfe".into(), "save it as UTF-8"),
        (r#"[{"apiVersion": "redisop.dev/v1alpha1"}]"#.into(), "no bare list"),
    ];
    for (input, cause) in inputs {
        let (code, _, stderr) = check(&["-f", "-"], input);
        assert!(code == 2 && stderr.contains(cause), "{cause}: {stderr}");
    }
}

#[test]
fn a_folder_is_read_in_order_past_a_broken_file() {
    let directory = tempfile::tempdir().unwrap();
    for (path, name) in
        [("b/c.YML", "second"), ("a.yaml", "first"), ("d.txt", "other"), (".git/e.yaml", "hidden"), ("a2.json", "[")]
    {
        let path = directory.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, HEAD.replace("cache", name)).unwrap();
    }
    let args = ["-f", directory.path().to_str().unwrap()];
    assert_eq!(entries(&args, "").iter().map(|entry| &entry["name"]).collect::<Vec<_>>(), ["first", "second"]);
    let (code, _, stderr) = check(&args, "");
    assert!(code == 2 && stderr.contains("a2.json:3:"), "{stderr}");
}

#[test]
fn a_policy_applies_where_the_namespaces_labels_are_known() {
    let policy = format!("{EXAMPLES}/policy.yaml");
    let size = |flags: &[&str], input: &str| {
        entries(&[&["-f", "-", "--policy", &policy], flags].concat(), input)[0]["object"]["spec"]["storage"]["size"]
            .clone()
    };
    let namespace = format!("kind: Namespace\nmetadata: {{name: shop, labels: {{tier: production}}}}\n---\n{HEAD}");
    assert_eq!(size(&["--namespace-labels", "a=b,tier=production"], HEAD), "10Gi");
    assert_eq!(size(&["-n", "shop"], &namespace), "10Gi");
    assert_eq!(size(&[], &namespace), Value::Null);
    assert!(check(&["-f", "-", "--policy", &policy], HEAD).2.contains("those of the namespace default are unknown"));

    let broken = HEAD.replace("Redis", "RedisopPolicy") + "spec: {limits: {maxMemory: lots}}";
    let (code, _, stderr) = check(&["-f", EXAMPLES, "--policy", "-"], broken);
    assert!(
        code == 2 && stderr.contains("<stdin>:4:17: the cluster would refuse this policy: spec.limits.maxMemory"),
        "{stderr}"
    );
}

#[test]
fn each_format_for_ci_has_the_file_the_line_and_the_column() {
    let directory = tempfile::tempdir().unwrap();
    let faulty =
        format!("{HEAD}spec:\n  config: {{\"<a> & 5%\\n\\uffff\": 1}}\n---\n{HEAD}spec: {{storage: {{size: 1Gi}}}}\n");
    std::fs::write(directory.path().join("größe, a.yaml"), faulty).unwrap();
    std::fs::write(directory.path().join("z.yaml"), "a: 1\n\tb: 2").unwrap();
    for format in ["sarif", "github", "junit"] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_kubectl-redisop"));
        let output = command.args(["check", "-f", ".", "-o", format]).current_dir(&directory).output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        let report = String::from_utf8(output.stdout).unwrap();
        insta::assert_snapshot!(format, report.replace(env!("CARGO_PKG_VERSION"), "VERSION"));
    }
}

#[test]
fn no_slip_in_the_input_switches_a_policy_off_in_silence() {
    let tenant = format!("{EXAMPLES}/../policies/tenant.yaml");
    let namespace =
        |labels: &str| format!("apiVersion: v1\nkind: Namespace\nmetadata: {{name: default, labels: {labels}}}\n");
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("namespace.yaml");
    let large = format!("{}---\n{HEAD}spec: {{replicas: 7}}", namespace("{team: shop}"));
    for (labels, expected, reason) in [
        ("{tenant: a}", 1, "run at most 5 data pods"),
        ("{tenant: 42}", 2, "metadata.labels.tenant: Kubernetes takes only text here; put the value in quotes"),
    ] {
        std::fs::write(&file, namespace(labels)).unwrap();
        let (code, stdout, stderr) =
            check(&["-f", "-", "--policy", &tenant, "--policy", file.to_str().unwrap()], &large);
        assert!(code == expected && format!("{stdout}{stderr}").contains(reason), "{stdout}{stderr}");
    }

    let (code, _, stderr) = check(&["-f", "-", "-o", "github"], "");
    assert!(code == 2 && stderr.contains("there is no manifest in what -f names"), "{stderr}");

    let misspelt = HEAD.replace("kind: Redis", "kind: RedisopPolicy")
        + "spec: {rules: [{name: a, kinds: [Redis], expression: '!has(object.spec.acceptDataLos)'}]}";
    let stderr = check(&["-f", &format!("{EXAMPLES}/minimal.yaml"), "--policy", "-"], misspelt).2;
    assert!(stderr.contains("warning: <stdin>:4:") && stderr.contains("did you mean acceptDataLoss?"), "{stderr}");
}

#[test]
fn each_example_policy_accepts_one_resource_and_names_every_rule_that_another_breaks() {
    let broken = |policy: &str, kind: &str, spec: &str| {
        let file = format!("{EXAMPLES}/../policies/{policy}.yaml");
        let head = HEAD
            .replace("kind: Redis", &format!("kind: {kind}"))
            .replace("cache}", &format!("a, labels: {{use: {policy}}}}}"));
        let flags = ["-f", "-", "--policy", &file, "--namespace-labels", "tier=production,tenant=a"];
        let errors = entries(&flags, format!("{head}spec: {spec}")).remove(0)["errors"].take();
        let rule = |error: &Value| {
            let message = error["message"].as_str().unwrap();
            assert!(message.starts_with("the rule ") && !message.contains("cannot be evaluated"), "{message}");
            message.split(' ').nth(2).unwrap().to_owned()
        };
        errors.as_array().unwrap().iter().map(rule).collect::<Vec<_>>().join(" ")
    };
    let kept = "{storage: {size: 1Gi, storageClassName: ssd}, backup: {url: 's3://a', schedule: 6h}}";
    for (policy, kind, spec, expected) in [
        ("production", "Redis", kept, ""),
        ("production", "RedisCluster", kept, ""),
        (
            "production",
            "Redis",
            "{replicas: 2, storage: {size: 1Gi}, acceptDataLoss: true}",
            "has-replicas scheduled-backups no-data-loss replicated-storage",
        ),
        ("production", "RedisCluster", &kept.replacen('{', "{replicasPerShard: 0, ", 1), "shards-have-replicas"),
        ("production", "Redis", &kept.replace("6h", "''"), "scheduled-backups"),
        ("cache", "RedisCluster", "{}", ""),
        ("cache", "Redis", "{config: {maxmemory-policy: [allkeys-lfu], maxmemory: 500mb}}", ""),
        ("cache", "Redis", "{config: {maxmemory: 0}}", "caches-have-a-limit"),
        ("cache", "Redis", "{config: {MaxMemory-Policy: noeviction}}", "caches-evict"),
        ("queue", "Redis", "{config: {hz: 20, maxmemory-policy: [noeviction], appendonly: yes}}", ""),
        ("queue", "Redis", "{config: {appendonly: no, save: 86400 1}}", "queues-log-every-write"),
        ("queue", "RedisCluster", "{config: {MaxMemory-Policy: allkeys-lru}}", "queues-never-evict"),
        ("tenant", "Redis", "{resources: {limits: {cpu: 1.5}}, service: {type: nodeport}}", ""),
        ("tenant", "Redis", "{resources: {limits: {cpu: 0}}}", "cpu-limit"),
        ("tenant", "RedisCluster", "{}", ""),
        (
            "tenant",
            "Redis",
            "{replicas: 6, resources: {limits: {cpu: 2100m}}, haproxy: {enabled: true, service: {type: LoadBalancer}}}",
            "few-replicas cpu-limit no-load-balancers",
        ),
        ("tenant", "RedisCluster", "{shards: 7}", "small-clusters"),
    ] {
        assert_eq!(broken(policy, kind, spec), expected, "{policy}: {spec}");
    }
    assert!(check(&["-f", &format!("{EXAMPLES}/../policies")], "").1.contains("4 accepted, 0 refused, 0 warnings"));
}
