//! Protocols, keys, faults and limits, as a probe meets them.

mod batches;
mod budget;
mod providers;

use std::{
    collections::HashSet,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    thread::sleep,
    time::Duration,
};

use serde_json::{Value, json};

use crate::support::{Labelling, Mock, PROMPT, Repo, Request, Response};

pub const PROVIDERS: [&str; 4] = ["openai", "openai-responses", "anthropic", "gemini"];
const PROBE: &[&str] = &["probe", "--split", "all"];
const ROWS: usize = 30;
const KEY: &str = "a-key-of-no-known-shape-42";

fn project(answer: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Labelling {
    let project = Labelling::with(Repo::new(), answer);
    project.write("labels.csv", Labelling::csv(ROWS));
    project
}

fn use_provider(project: &Labelling, provider: &str) {
    project.set("executor", "model", &format!("'{provider}/mock'"));
    project.set("executor", "base_url", &format!("'{}'", project.mock.url()));
}

fn long_prompt() -> String {
    PROMPT.to_owned() + &"Read each report with care. ".repeat(1000)
}

/// The starting prompt finds one of the three urgent words.
#[track_caller]
fn assert_whole(probe: &Value) {
    assert_eq!([&probe["rows"], &probe["unparsed"], &probe["unavailable"]], [ROWS, 0, 0], "{probe}");
    assert_eq!(probe["metrics"]["f1"], 0.5);
}

#[test]
fn every_protocol_gives_the_same_figures_streamed_or_not() {
    let project = project(|request| Labelling::answer(request).reasoning("Is it urgent?"));
    for provider in PROVIDERS {
        use_provider(&project, provider);
        for params in ["", "{ stream = false }"] {
            let before = project.mock.requests().len();
            assert_whole(&project.set("executor", "params", params).json(PROBE));
            let requests = project.mock.requests();
            assert_eq!(requests.len() - before, ROWS);
            let request = &requests[before];
            assert_eq!(request.system(), PROMPT);
            assert!(!request.body.contains("temperature"));
            assert_eq!(request.body.contains("max_"), provider == "anthropic");
            assert_eq!(request.body.contains("cache_control"), provider == "anthropic");
        }
    }
}

#[test]
fn only_what_can_change_a_reply_repeats_a_call() {
    let project = project(Labelling::answer);
    let calls = |table, key, value| {
        let before = project.mock.requests().len();
        project.set(table, key, value).json(PROBE);
        project.mock.requests().len() - before
    };
    assert_eq!(calls("executor", "params", "{ temperature = 0, seed = 1 }"), ROWS);
    assert_eq!(project.mock.requests()[0].json["temperature"], 0);
    assert_eq!(calls("executor", "params", "{ seed = 1, temperature = 0 }"), 0);
    assert_eq!(calls("executor", "timeout", "50"), 0);
    assert_eq!(calls("executor", "headers", "{ Authorization = 'Bearer other' }"), 0);
    assert_eq!(calls("score", "metric", "'accuracy'"), 0);
    assert_eq!(calls("executor", "headers", "{ x-variant = 'b' }"), ROWS);
    assert_eq!(calls("score", "repeats", "2"), ROWS);
}

#[test]
fn a_prompt_can_be_a_template() {
    let project = project(Labelling::answer);
    project.write("labels.csv", "text,city,label\nfire,Oslo,urgent\nkeys,Lima,routine\n");
    project.write("prompt.md", "In {{ city }}: {{ label }} {{\"a\": 1}}").json(PROBE);
    let sent: HashSet<_> = project.mock.requests().iter().map(Request::system).collect();
    assert_eq!(
        sent,
        ["Oslo", "Lima"].map(|city| "In ".to_owned() + city + ": {{ label }} {{\"a\": 1}}").into()
    );
}

#[test]
fn a_key_goes_only_where_it_is_meant_to() {
    let project = project(Labelling::answer);
    let keyed = project.with_env("OPENAI_API_KEY", "standard-key-1").with_env("OWN", KEY);
    keyed.json(PROBE);
    assert!(project.mock.requests().iter().all(|request| !format!("{request:?}").contains("standard-key")));

    project.set("executor", "api_key_env", "'OWN'");
    let headers = [
        ("azure", "api-key"),
        ("anthropic", "x-api-key"),
        ("gemini", "x-goog-api-key"),
        ("openai-responses", "authorization"),
    ];
    for (provider, header) in headers {
        use_provider(&project, provider);
        project.harness(PROBE).exits(2).says("OWN is not set");
        keyed.json(PROBE);
        assert!(project.mock.requests().pop().unwrap().header(header).unwrap().ends_with(KEY));
    }
}

#[test]
fn a_key_that_a_server_echoes_is_neither_shown_nor_stored() {
    let echo = |request: &Request| match request.number {
        0 => Response::status(401, &format!("bad key {KEY}")),
        _ => Response::text(format!("you sent {KEY}")),
    };
    let project = project(echo);
    project.set("executor", "api_key_env", "'OWN'").set("executor", "concurrency", "1");
    let keyed = project.with_env("OWN", KEY);
    assert!(!keyed.harness(PROBE).exits(3).says("check the key in OWN").stderr.contains(KEY));
    keyed.json(PROBE);
    project.run("grep", &["-r", KEY, ".git"]).exits(1);
}

#[test]
fn redirects_are_not_followed_and_loopback_skips_the_proxy() {
    let elsewhere = Mock::start(Labelling::answer);
    let target = format!("{}/v1/chat/completions", elsewhere.url());
    let project = project(move |_| Response::status(307, "").header("location", &target));
    project.with_env("HTTP_PROXY", &elsewhere.url()).harness(PROBE).exits(2).says("a redirect");
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn other_hosts_are_reached_through_the_proxy() {
    let project = project(Labelling::answer);
    project.set("executor", "base_url", "'http://model.invalid/v1'");
    assert_whole(&project.with_env("HTTP_PROXY", &project.mock.url()).json(PROBE));
    assert_eq!(project.mock.requests()[0].path, "http://model.invalid/v1/chat/completions");
}

#[test]
fn what_no_retry_can_mend_stops_at_once() {
    let cases = [
        (401, r#"{"error":{"message":"no"}}"#, 3, "the key was refused"),
        (429, r#"{"error":{"code":"insufficient_quota"}}"#, 3, "the quota is spent"),
        (404, r#"{"error":{"message":"no such model"}}"#, 2, "no such model"),
        (400, r#"{"error":{"message":"unknown parameter"}}"#, 2, "unknown parameter"),
    ];
    for (status, body, exit, message) in cases {
        let project = project(move |_| Response::status(status, body));
        project.set("executor", "concurrency", "1").harness(PROBE).exits(exit).says(message);
        assert_eq!(project.mock.requests().len(), 1);
    }
}

#[test]
fn a_dead_endpoint_stops_the_run() {
    let project = project(Labelling::answer);
    // Bound but not listening: the port stays ours, and refuses.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    project.set("executor", "base_url", &format!("'http://{}'", socket.local_addr().unwrap()));
    project.harness(PROBE).exits(3).says("cannot connect");
}

#[test]
fn every_kind_of_outage_is_retried() {
    let stream = |events: &str| {
        Response::raw(format!("HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n{events}"))
    };
    let faults = [
        Response::status(500, "{}"),
        Response::status(502, "<html>Bad Gateway</html>"),
        Response::status(429, "{}").header("retry-after-ms", "20"),
        Response::status(200, r#"{"choices": [{"mess"#),
        Response::status(200, "{}"),
        Response::raw(""),
        Response::text(""),
        stream("data: {\"choices\":[{\"delta\":{\"content\":\"half\"}}]}\n\ndata: [DONE]\n\n"),
        Response::raw("HTTP/1.1 200 OK\r\ncontent-length: 500\r\n\r\n{"),
        stream("data: {\"choices\":[{\"delta\":{\"content\":\"half\"}}]}\n\n"),
        stream("data: {\"type\":\"error\",\"error\":{\"type\":\"overloaded_error\"}}\n\n"),
    ];
    let seen = Mutex::new(HashSet::new());
    let project = project(move |request| match seen.lock().unwrap().insert(request.body.clone()) {
        true => faults[request.number % faults.len()].clone(),
        false => Labelling::answer(request),
    });
    for provider in PROVIDERS {
        use_provider(&project, provider);
        assert_whole(&project.json(PROBE));
    }
}

#[test]
fn a_reply_with_no_content_is_not_held_against_the_prompt() {
    let project = project(|request| match request.user().contains("1004") && request.number < ROWS + 2 {
        true => Response::text(""),
        false => Labelling::answer(request),
    });
    let probe = project.json(PROBE);
    assert_eq!([&probe["unparsed"], &probe["unavailable"]], [0, 1]);
    assert_whole(&project.json(PROBE));
}

#[test]
fn failures_of_the_harness_count_and_outages_do_not() {
    let project = project(|request| match &request.user()[7..11] {
        "1001" => Labelling::answer(request).cut_off(),
        "1002" => Response::status(400, r#"{"error":{"code":"context_length_exceeded"}}"#),
        "1003" => Response::text("x".repeat(9 << 20)),
        "1004" => Response::outage(),
        _ => Labelling::answer(request),
    });
    let probe = project.json(PROBE);
    assert_eq!(probe["unparsed_by_cause"], json!({ "cut_off": 1, "too_long": 1, "too_much_output": 1 }));
    assert_eq!(probe["unavailable"], 1);
}

#[test]
fn what_was_too_long_is_asked_again_of_a_server_that_may_have_grown() {
    let project = project(|request| match request.number {
        0 => Response::status(400, r#"{"error":{"type":"exceed_context_size_error"}}"#),
        _ => Labelling::answer(request),
    });
    assert_eq!(project.json(PROBE)["unparsed"], 1);
    assert_whole(&project.json(PROBE));
}

#[test]
fn one_rejected_row_does_not_stop_the_others() {
    let project = project(|request| match request.user().contains("1000") {
        true => Response::status(400, "cannot read this"),
        false => Labelling::answer(request),
    });
    for _ in 0..2 {
        assert_eq!(project.json(PROBE)["unavailable"], 1);
    }
}

#[test]
fn a_prompt_that_the_server_cut_stops_the_run_and_is_not_cached() {
    // Far fewer tokens than were sent; and a little fewer, but always the size of a context.
    for context in [900, 5120] {
        let context = Arc::new(AtomicUsize::new(context));
        let limit = context.clone();
        let project = project(move |request| {
            Labelling::answer(request).input_tokens(limit.load(SeqCst).min(request.body.len()))
        });
        project.write("prompt.md", long_prompt()).harness(PROBE).exits(3).says("the server cut the prompt");
        let before = project.mock.requests().len();
        context.store(usize::MAX, SeqCst);
        assert_whole(&project.json(PROBE));
        assert_eq!(project.mock.requests().len() - before, ROWS);
    }
}

#[test]
fn a_long_prefix_is_warmed_once_and_then_the_chosen_concurrency_is_reached() {
    let (alone, warm) = (Arc::new(AtomicUsize::new(0)), AtomicUsize::new(0));
    let (cold, arrived) = (alone.clone(), AtomicUsize::new(0));
    let project = project(move |request| {
        arrived.fetch_add(1, SeqCst);
        if warm.load(SeqCst) == 0 {
            cold.fetch_add(1, SeqCst);
            sleep(Duration::from_millis(100));
            warm.store(1, SeqCst);
        } else {
            // No reply until 20 are waiting, so a ramp could not get there.
            (0..500).take_while(|_| arrived.load(SeqCst) < 21).for_each(|_| sleep(Duration::from_millis(10)));
            sleep(Duration::from_millis(20));
        }
        Labelling::answer(request)
    });
    assert_whole(&project.set("executor", "concurrency", "20").write("prompt.md", long_prompt()).json(PROBE));
    assert_eq!((alone.load(SeqCst), project.mock.peak()), (1, 20));
}

#[test]
fn a_spent_budget_stays_spent_until_it_is_raised_or_the_command_ends() {
    let project = project(Labelling::answer);
    for limit in [12, 12, 20] {
        project.set("budget", "calls", &limit.to_string());
        project.harness(PROBE).exits(3).says(&format!("[budget] calls = {limit}"));
        assert_eq!(project.mock.requests().len(), limit);
    }
    assert_whole(&project.set("budget", "calls", "30").json(PROBE));
    assert_whole(&project.set("executor", "params", "{ seed = 1 }").json(PROBE));
    assert_eq!(project.mock.requests().len(), 2 * ROWS);
}

#[test]
fn calls_in_flight_do_not_overshoot_a_budget_in_tokens() {
    let project = project(|request| Labelling::answer(request).input_tokens(90));
    project.set("budget", "tokens", "500").set("executor", "concurrency", "30");
    project.harness(PROBE).exits(3).says("[budget] tokens");
    assert_eq!(project.mock.requests().len(), 5);
}

#[test]
fn a_budget_in_dollars_needs_a_price() {
    let project = project(|request| Labelling::answer(request).input_tokens(100));
    project.set("budget", "usd", "0.25").harness(PROBE).exits(2).says("has no price");
    project.set("executor", "price", "{ input = 1000, output = 0 }").set("executor", "concurrency", "1");
    project.harness(PROBE).exits(3).says("[budget] usd");
    assert_eq!(project.mock.requests().len(), 3);
}

#[test]
fn a_kill_loses_only_the_call_in_flight_and_the_budget_remembers_it() {
    let (reached, at_tenth) = std::sync::mpsc::channel();
    let project = project(move |request| {
        if request.number == 10 {
            reached.send(()).unwrap();
            sleep(Duration::from_secs(5));
        }
        Labelling::answer(request)
    });
    project.set("executor", "concurrency", "1");
    let mut child = project.command(crate::support::BINARY).args(PROBE).spawn().unwrap();
    at_tenth.recv_timeout(Duration::from_secs(60)).unwrap();
    child.kill().and_then(|()| child.wait()).unwrap();
    project.set("budget", "calls", "15").harness(PROBE).exits(3);
    assert_eq!(project.mock.requests().len(), 15);
    assert_whole(&project.set("budget", "calls", "").json(PROBE));
    assert_eq!(project.mock.requests().len(), ROWS + 1);
}

#[test]
fn processes_share_the_cache_and_rebuild_it() {
    let project = project(Labelling::answer);
    let at_once = || {
        std::thread::scope(|scope| {
            (0..4).for_each(|_| drop(scope.spawn(|| assert_whole(&project.json(PROBE)))))
        })
    };
    at_once();
    let cache = project.run("find", &[".git", "-name", "cache.sqlite"]).stdout;
    project.write(cache.trim(), "not a database, ".repeat(500));
    at_once();
    let before = project.mock.requests().len();
    assert_whole(&project.json(PROBE));
    assert_eq!(project.mock.requests().len(), before);
}

/// A loopback server whose certificate comes from `ca.pem`, made for the test. It passes all on to the mock.
#[allow(deprecated)]
fn behind_a_private_ca(project: &Labelling) -> String {
    use std::{
        io::{Read, Write},
        net::{TcpListener, TcpStream},
    };

    use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};

    let make = "new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'
        $new -subj /CN=ca -keyout ca.key -out ca.pem &&
        $new -subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \\
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    project.run("sh", &["-c", make]).exits(0);
    let chain = vec![CertificateDer::from_pem_file(project.dir.join("server.pem")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(project.dir.join("server.key")).unwrap();
    let _ = rustls::crypto::ring::default_provider().install_default();
    let config =
        Arc::new(rustls::ServerConfig::builder().with_no_client_auth().with_single_cert(chain, key).unwrap());
    let (listener, mock) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), project.mock.url().replace("http://", ""));
    let url = format!("https://{}", listener.local_addr().unwrap());
    let relay = move |client: TcpStream| -> std::io::Result<()> {
        let mut mock = TcpStream::connect(&mock)?;
        [&client, &mock].iter().try_for_each(|end| end.set_read_timeout(Some(Duration::from_millis(2))))?;
        let mut client =
            rustls::StreamOwned::new(rustls::ServerConnection::new(config.clone()).unwrap(), client);
        let pass = |from: &mut dyn Read, to: &mut dyn Write| {
            let mut bytes = [0; 4096];
            match from.read(&mut bytes) {
                Err(error) => error.kind() == std::io::ErrorKind::WouldBlock,
                Ok(count) => count > 0 && to.write_all(&bytes[..count]).is_ok(),
            }
        };
        while pass(&mut client, &mut mock) && pass(&mut mock, &mut client) {}
        Ok(())
    };
    std::thread::spawn(move || listener.incoming().flatten().for_each(|client| drop(relay(client))));
    url
}

#[test]
fn a_private_ca_is_trusted_only_when_named() {
    let project = project(Labelling::answer);
    let url = behind_a_private_ca(&project);
    project.set("executor", "base_url", &format!("'{url}'")).set("executor", "concurrency", "1");
    project.harness(PROBE).exits(3).says("ca_file");
    assert!(project.mock.requests().is_empty());
    assert_whole(&project.set("executor", "ca_file", "'ca.pem'").json(PROBE));
}
