//! [`fetch`] against a Hub on loopback.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use tempfile::TempDir;

use super::*;

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
/// FIPS 180's example: the SHA-256 of "abc".
const ABC_SHA256: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
const LISTING: &str = "/api/models/acme/net/revision/main";

/// Answers each path with a prepared reply, and keeps the heads of the requests.
#[derive(Clone)]
struct Mock {
    url: String,
    replies: Arc<Mutex<HashMap<String, String>>>,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Mock {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let mock = Self { url, replies: Arc::default(), requests: Arc::default() };
        let Self { replies, requests, .. } = mock.clone();
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
                let prepared =
                    replies.lock().unwrap().get(head.split(' ').nth(1).unwrap()).cloned();
                let mut reply = prepared.unwrap_or(reply(404, "", ""));
                if head.starts_with("HEAD") {
                    reply.truncate(reply.find("\r\n\r\n").unwrap() + 4);
                }
                requests.lock().unwrap().push(head);
                let _ = stream.write_all(reply.as_bytes());
            }
        });
        mock
    }

    fn on(&self, path: &str, reply: String) {
        self.replies.lock().unwrap().insert(path.to_owned(), reply);
    }

    fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

fn reply(status: u16, headers: &str, body: &str) -> String {
    let length = body.len();
    format!(
        "HTTP/1.1 {status} \r\nconnection: close\r\ncontent-length: {length}\r\n{headers}\r\n{body}"
    )
}

fn file_path(file: &str) -> String {
    format!("/acme/net/resolve/{COMMIT}/{file}")
}

fn listing(files: &[&str]) -> String {
    let siblings: Vec<_> = files.iter().map(|f| serde_json::json!({ "rfilename": f })).collect();
    reply(200, "", &serde_json::json!({ "sha": COMMIT, "siblings": siblings }).to_string())
}

struct Fixture {
    hub: Mock,
    settings: Settings,
    cache: TempDir,
}

impl Fixture {
    /// A repository in which each file holds its own name.
    fn new(files: &[&str]) -> Self {
        let (hub, cache) = (Mock::start(), tempfile::tempdir().unwrap());
        hub.on(LISTING, listing(files));
        for (index, file) in files.iter().enumerate() {
            hub.on(&file_path(file), reply(200, &format!("etag: W/\"tag{index}\"\r\n"), file));
        }
        let (endpoint, token) = (hub.url.clone(), Some("secret".into()));
        let settings = Settings { endpoint, token, cache: cache.path().into(), offline: false };
        Self { hub, settings, cache }
    }

    /// The model's contents, or the error's text.
    fn fetch(&self, location: &str) -> String {
        match fetch(&location.parse().unwrap(), &self.settings, &mut |_, _, _| {}) {
            Ok(fetched) => fs::read_to_string(fetched.path).unwrap(),
            Err(error) => format!("error: {error:#}"),
        }
    }

    #[track_caller]
    fn assert_fails(&self, location: &str, cause: &str) {
        let outcome = self.fetch(location);
        assert!(outcome.starts_with("error: ") && outcome.contains(cause), "{outcome}");
    }

    fn cached(&self, path: &str) -> PathBuf {
        self.cache.path().join("models--acme--net").join(path)
    }
}

#[test]
fn the_model_and_its_data_land_in_the_shared_layout_once() {
    let fixture = Fixture::new(&["onnx/model.onnx", "onnx/model.onnx_data", "onnx/model_q4.onnx"]);
    let mut last_report = None;
    let mut report = |file: &str, done, size| last_report = Some((file.to_owned(), done, size));
    let path =
        fetch(&"hf://acme/net".parse().unwrap(), &fixture.settings, &mut report).unwrap().path;
    assert_eq!(path, fixture.cached(&format!("snapshots/{COMMIT}/onnx/model.onnx")));
    assert_eq!(fs::read_link(&path).unwrap().to_str(), Some("../../../blobs/tag0"));
    assert_eq!(fs::read(path.with_extension("onnx_data")).unwrap(), b"onnx/model.onnx_data");
    assert_eq!(fs::read_to_string(fixture.cached("refs/main")).unwrap(), COMMIT);
    assert_eq!(last_report, Some(("onnx/model.onnx".into(), 15, Some(15))));
    assert_eq!(fixture.hub.take_requests().len(), 5);

    assert_eq!(fixture.fetch("hf://acme/net"), "onnx/model.onnx");
    assert_eq!(fixture.hub.take_requests().len(), 1);
    fs::remove_file(fixture.cached("blobs/tag0")).unwrap();
    assert_eq!(fixture.fetch("hf://acme/net"), "onnx/model.onnx");
}

#[test]
fn the_token_stays_with_the_hub() {
    let (fixture, storage) = (Fixture::new(&["model.onnx"]), Mock::start());
    let away = format!("location: {}/blob\r\nx-linked-etag: \"{ABC_SHA256}\"\r\n", storage.url);
    fixture.hub.on(&file_path("model.onnx"), reply(307, "location: /renamed\r\n", ""));
    fixture.hub.on("/renamed", reply(302, &away, ""));
    storage.on("/blob", reply(200, "etag: \"other\"\r\n", "abc"));
    assert_eq!(fixture.fetch("hf://acme/net"), "abc");
    assert!(fixture.cached("blobs").join(ABC_SHA256).exists());
    let has_token = |mock: &Mock| -> Vec<_> {
        mock.take_requests().iter().map(|head| head.contains("Bearer secret")).collect()
    };
    assert_eq!(has_token(&fixture.hub), [true; 5]);
    assert_eq!(has_token(&storage), [false]);
}

#[test]
fn a_bad_download_leaves_nothing_behind() {
    let whole = reply(200, "etag: tag\r\n", "abcdef");
    for (bad_reply, cause) in [
        (whole[..whole.len() - 2].to_owned(), "broke off"),
        (reply(200, &format!("etag: \"{ABC_SHA256}\"\r\n"), "abd"), "SHA-256"),
        (reply(200, "etag: \"../x\"\r\n", "abc"), "ETag"),
        (reply(302, "location: model.onnx\r\n", ""), "more than 10 times"),
        (reply(403, "", ""), "HF_TOKEN"),
    ] {
        let fixture = Fixture::new(&["model.onnx"]);
        fixture.hub.on(&file_path("model.onnx"), bad_reply);
        fixture.assert_fails("hf://acme/net", cause);
        assert_eq!(fs::read_dir(fixture.cached("blobs")).map_or(0, Iterator::count), 0);
        assert!(!fixture.cached("snapshots").exists());
    }
}

#[test]
fn a_missing_or_ambiguous_model_gets_advice() {
    let export = "optimum-cli export onnx --model acme/net ";
    for (files, location, advice) in [
        (&["model.safetensors"][..], "hf://acme/net", export),
        (&["../outside.onnx"], "hf://acme/net", export),
        (
            &["a.onnx", "b.onnx"],
            "hf://acme/net",
            "\n  hf://acme/net/a.onnx\n  hf://acme/net/b.onnx",
        ),
        (&["a.onnx"], "hf://acme/net/c.onnx", "no file \"c.onnx\""),
        (&["a.onnx"], "hf://acme/net@v2", "does not have hf://acme/net@v2"),
    ] {
        Fixture::new(files).assert_fails(location, advice);
    }
}

#[test]
fn revisions_and_file_names_are_escaped() {
    let fixture = Fixture::new(&[]);
    fixture.hub.on("/api/models/acme/net/revision/refs%2Fpr%2F1", listing(&["é #1.onnx"]));
    fixture.hub.on(&file_path("%C3%A9%20%231.onnx"), reply(200, "etag: tag\r\n", "found"));
    assert_eq!(fixture.fetch("hf://acme/net@refs/pr/1/é #1.onnx"), "found");
    assert_eq!(fs::read_to_string(fixture.cached("refs/refs/pr/1")).unwrap(), COMMIT);
}

#[test]
fn the_cache_serves_offline_and_when_the_hub_is_down() {
    let mut fixture = Fixture::new(&["net.onnx"]);
    assert_eq!(fixture.fetch("hf://acme/net"), "net.onnx");
    fixture.hub.on(LISTING, reply(503, "", ""));
    assert_eq!(fixture.fetch("hf://acme/net"), "net.onnx");
    fixture.assert_fails("hf://acme/net/other.onnx", "503");

    fixture.hub.take_requests();
    fixture.settings.offline = true;
    assert_eq!(fixture.fetch("hf://acme/net"), "net.onnx");
    assert_eq!(fixture.fetch(&format!("hf://acme/net@{COMMIT}")), "net.onnx");
    fixture.assert_fails("hf://acme/other", "HF_HUB_OFFLINE is set: hf://acme/other is not in");
    assert!(fixture.hub.take_requests().is_empty());
}

#[test]
fn a_cached_variant_does_not_pass_for_the_model() {
    let mut fixture = Fixture::new(&["model.onnx", "model_q4.onnx"]);
    assert_eq!(fixture.fetch("hf://acme/net/model_q4.onnx"), "model_q4.onnx");
    fixture.settings.offline = true;
    fixture.assert_fails("hf://acme/net", "name it: hf://acme/net/model_q4.onnx");
}
