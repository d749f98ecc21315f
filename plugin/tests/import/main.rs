use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/import");
const FAILOVER: &str = "apiVersion: databases.spotahome.com/v1\nkind: RedisFailover\nmetadata: {name: a}\n";

/// The exit status, the standard output and the standard error. There is no cluster to be found.
fn run(args: &[&str], input: &str) -> (i32, String, String) {
    let run = || -> anyhow::Result<_> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_kubectl-redisop"));
        command.args(args).args(["-f", "-"]).env("KUBECONFIG", "/nonexistent");
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        child.stdin.take().map(|mut stdin| stdin.write_all(input.as_bytes())).transpose()?;
        let output = child.wait_with_output()?;
        Ok((output.status.code().unwrap_or(-1), String::from_utf8(output.stdout)?, String::from_utf8(output.stderr)?))
    };
    run().expect("the plugin runs")
}

fn sample(name: &str) -> String {
    std::fs::read_to_string(format!("{SAMPLES}/{name}.yaml")).expect("the sample exists")
}

fn spec(args: &[&str], input: &str) -> Value {
    let (_, stdout, stderr) = run(&[&["import", "-o", "json"], args].concat(), input);
    let list: Value = serde_json::from_str(&stdout).expect(&stderr);
    list["items"].as_array().and_then(|items| items.last()).expect(&stderr)["spec"].clone()
}

#[test]
fn each_family_becomes_what_check_accepts_however_its_file_was_saved() {
    for name in [
        "spotahome",
        "opstree-standalone",
        "opstree-replication",
        "opstree-cluster",
        "rook",
        "bitnami-standalone",
        "bitnami-sentinel",
    ] {
        let (code, stdout, stderr) = run(&["import"], &sample(name));
        assert_eq!((code, run(&["check"], &stdout).0), (0, 0), "{stderr}");
        insta::assert_snapshot!(name, format!("{stderr}{stdout}"));
        let untidy = format!("\u{feff}---\n{}\n---\n", sample(name).replace("spec:", "Spec:")).replace('\n', "\r\n");
        assert_eq!(run(&["import"], &untidy).1, stdout, "{name}");
    }
}

#[test]
fn the_old_services_lead_to_the_new_pods_and_the_new_one_can_follow_the_old() {
    let (_, services, _) = run(&["import", "--only-services", "--name", "new"], &sample("bitnami-sentinel"));
    insta::assert_snapshot!(services);
    let follows = |name: &str| spec(&["--follow", "--name", "new"], &sample(name))["replicaOf"].to_string();
    assert_eq!(
        follows("spotahome"),
        r#"{"host":"rfs-shop","masterName":"mymaster","port":26379,"secretName":"shop-login"}"#
    );
    assert_eq!(follows("bitnami-standalone"), r#"{"host":"redis-master","port":6379,"secretName":"new-password"}"#);
}

#[test]
fn the_master_service_of_bitnamis_sentinels_is_a_collision() {
    for switch in ["masterService: {enabled: true}", "service: {createMaster: true}"] {
        let report = run(&["import"], &format!("sentinel: {{enabled: true, {switch}}}")).2;
        assert!(report.contains("name collision: it needs Service/redis-master"), "{report}");
    }
}

#[test]
fn a_password_is_never_dropped_and_never_reported() {
    let input = format!(
        "{FAILOVER}spec: {{redis: {{customConfig: [requirepass hunter2, masterauth hunter2, user a >hunter2]}}}}"
    );
    assert_eq!(spec(&[], &input)["auth"]["secretName"], "a-password");
    assert!(!run(&["import"], &input).2.contains("hunter2"));
    assert_eq!(
        spec(&[], "{auth: {enabled: false}, commonConfiguration: requirepass a}")["auth"]["secretName"],
        "redis-password"
    );
    assert!(
        run(&["import"], "{global: {redis: {password: abc}}, redis: {auth: {password: b}}}")
            .1
            .contains("password: YWJj")
    );
    let flux = "kind: HelmRelease\nmetadata: {name: a}\nspec: {chartRef: {name: redis}, targetNamespace: b}";
    assert_eq!(spec(&[], flux)["auth"]["secretName"], "b-a-redis");
    assert_eq!(spec(&[], FAILOVER)["auth"]["enabled"], false);
    assert_eq!(spec(&["--release=shop"], "sentinel: {enabled: true}")["auth"]["secretName"], "shop-redis");
}

#[test]
fn what_cannot_be_imported_gets_a_reason_and_no_output() {
    let lone_sentinel = sample("opstree-replication").split("---").next().unwrap().to_owned();
    for (input, reason) in [
        (
            format!("{FAILOVER}spec: {{bootstrapNode: {{host: 127.0.0.1}}}}"),
            "spec.bootstrapNode.host, as spec.replicaOf.host: each pod",
        ),
        (format!("{FAILOVER}spec: {{auth: {{secretPath: [a]}}}}"), "spec.auth.secretPath, as spec.auth.secretName"),
        (format!("{FAILOVER}spec: {{auth: login}}"), "spec.auth: this is no section"),
        (
            format!("{FAILOVER}spec: {{redis: {{replicas: 99}}}}"),
            "spec.redis.replicas, as spec.replicas: 99 is out of range",
        ),
        (FAILOVER.replace("name: a", "name: A_1"), "metadata.name: Services are named after it"),
        (lone_sentinel, "add the RedisReplication \"carts\""),
        ("auth: {password: '${FROM_FLUX}'}".to_owned(), "the password is a placeholder"),
        (
            "kind: HelmRelease\nspec: {chartRef: {name: redis}, valuesFrom: [{name: a}]}".to_owned(),
            "spec.valuesFrom: these values",
        ),
        ("auth: {password: a, database: b}".to_owned(), "nothing to import"),
        ("kind: Pod".to_owned(), "nothing to import"),
    ] {
        let (code, stdout, stderr) = run(&["import"], &input);
        assert!(code == 1 && stdout.is_empty() && stderr.contains(reason), "{input}\n{stderr}");
    }
    let (code, stdout, stderr) = run(&["import"], &format!("{FAILOVER}---\n{FAILOVER}"));
    assert!(code == 1 && stdout.matches("kind: Redis").count() == 1 && stderr.contains("it needs Service/a-master"));
}

const OPSTREE: &str = "apiVersion: redis.redis.opstreelabs.in/v1beta2\nmetadata: {name: a}\n";

#[test]
fn a_services_fields_are_kept_and_only_one_service_gets_its_node_port() {
    let values = "{architecture: standalone, master: {service: {type: LoadBalancer, nodePorts: {redis: '30001'}, \
                  externalTrafficPolicy: Local, loadBalancerClass: example.com/inner}}}";
    let mut wanted =
        json!({"type": "LoadBalancer", "externalTrafficPolicy": "Local", "loadBalancerClass": "example.com/inner"});
    assert_eq!(spec(&["--name=new"], values)["service"], wanted);
    let old = run(&["import", "--name=new", "--only-services"], values).1;
    assert!(old.contains("nodePort: 30001") && old.contains("loadBalancerClass: example.com/inner"), "{old}");
    wanted["nodePort"] = 30001.into();
    assert_eq!(spec(&[], values)["service"], wanted);
}

#[test]
fn the_pvcs_keep_their_labels_and_annotations() {
    let metadata = "labels: {team: shop, not a key: x}, annotations: {backup: daily}";
    let claim = format!("{{metadata: {{{metadata}}}, spec: {{resources: {{requests: {{storage: 1Gi}}}}}}}}");
    for input in [
        format!("{FAILOVER}spec: {{redis: {{storage: {{persistentVolumeClaim: {claim}}}}}}}"),
        format!("{OPSTREE}kind: Redis\nspec: {{storage: {{volumeClaimTemplate: {claim}}}}}"),
        format!("{{architecture: standalone, master: {{persistence: {{size: 1Gi, {metadata}}}}}}}"),
    ] {
        let wanted = json!({"size": "1Gi", "labels": {"team": "shop"}, "annotations": {"backup": "daily"}});
        assert_eq!(spec(&[], &input)["storage"], wanted, "{input}");
    }
}

#[test]
fn announced_host_names_are_kept() {
    for input in [
        format!("{FAILOVER}spec: {{sentinel: {{customConfig: [resolve-hostnames yes, announce-hostnames yes]}}}}"),
        format!("{OPSTREE}kind: RedisReplication\nspec: {{sentinel: {{size: 3, announceHostnames: 'yes'}}}}"),
        "{useHostnames: true, sentinel: {enabled: true}}".to_owned(),
    ] {
        assert_eq!(spec(&[], &input)["announce"], "Hostname", "{input}");
    }
}

#[test]
fn announced_outside_addresses_become_external_access_but_never_without_a_password() {
    let cluster = |secret: &str| {
        format!(
            "{OPSTREE}kind: RedisCluster\nspec: {{kubernetesConfig: {{service: {{serviceType: NodePort}}, {secret}}}}}"
        )
    };
    assert_eq!(spec(&[], &cluster("redisSecret: {name: a, key: b}"))["externalAccess"], json!({"type": "NodePort"}));
    assert_eq!(spec(&[], &cluster(""))["externalAccess"], Value::Null);
    let report = run(&["import"], &cluster("")).2;
    assert!(report.contains("serviceType: refused as spec.externalAccess: anyone outside could read"), "{report}");

    let values =
        "sentinel: {enabled: true, externalAccess: {enabled: true, service: {loadBalancerSourceRanges: [10.0.0.0/8]}}}";
    let wanted = json!({"type": "LoadBalancer", "loadBalancerSourceRanges": ["10.0.0.0/8"]});
    assert_eq!(spec(&[], values)["externalAccess"], wanted);
}
