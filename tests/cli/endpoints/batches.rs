//! The batch tier, against services that behave as OpenAI's, Anthropic's and Gemini's are documented to.

use std::{
    collections::HashSet,
    process::Stdio,
    sync::{Arc, Mutex},
};

use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::{PROBE, PROVIDERS, ROWS, assert_whole, providers::whole_reply, use_provider};
use crate::support::{BINARY, Labelling, Mock, Repo, Request, Response};

#[derive(Default)]
struct Service {
    uploads: Vec<Vec<Value>>,
    jobs: Vec<Job>,
    ordinary_calls: usize,
    /// The first job loses every third row, by expiry or by a server error in turn.
    loses_rows: bool,
    /// The first job is created, but the reply to that is lost.
    drops_creation: bool,
    /// OpenAI fails a job of more rows than this.
    queue: Option<usize>,
    /// After this many more requests, the client is killed before it gets the reply.
    kill: Option<(usize, u32)>,
}

struct Job {
    name: Value,
    /// Each row's name, and its request.
    rows: Vec<(Value, Request)>,
    polls: usize,
    is_refused: bool,
}

impl Service {
    fn answer(&mut self, request: &Request) -> Response {
        let path = request.path.split('?').next().unwrap();
        let parts: Vec<&str> = path.split('/').skip(2).collect();
        let number = |id: &str| id[1..].parse::<usize>().unwrap();
        let body = match (&*request.method, &parts[..]) {
            ("POST", ["files"]) => {
                assert!(request.header("content-type").unwrap().starts_with("multipart/form-data"));
                assert!(request.body.contains("name=\"purpose\"\r\n\r\nbatch"));
                self.uploads
                    .push(request.body.lines().filter_map(|line| serde_json::from_str(line).ok()).collect());
                json!({ "id": format!("f{}", self.uploads.len() - 1) })
            }
            ("POST", ["batches"]) => {
                assert_eq!(request.json["completion_window"], "24h");
                let rows = self.uploads[number(request.json["input_file_id"].as_str().unwrap())].clone();
                assert!(
                    rows.iter().all(|row| row["url"] == request.json["endpoint"] && row["method"] == "POST")
                );
                return self.create(request, &request.json["metadata"], &rows, "/custom_id", "body");
            }
            ("POST", ["messages", "batches"]) => {
                return self.create(
                    request,
                    &Value::Null,
                    request.json["requests"].as_array().unwrap(),
                    "/custom_id",
                    "params",
                );
            }
            ("POST", ["models", "mock:batchGenerateContent"]) => {
                let batch = &request.json["batch"];
                let rows = batch["inputConfig"]["requests"]["requests"].as_array().unwrap();
                return self.create(request, &batch["displayName"], rows, "/metadata/key", "request");
            }
            ("POST", _) => {
                self.ordinary_calls += 1;
                return Labelling::answer(request);
            }
            (_, [.., "batches"]) => {
                let jobs: Vec<Value> =
                    (0..self.jobs.len()).rev().map(|job| self.describe(path, job)).collect();
                if path.contains("v1beta") {
                    json!({ "operations": jobs })
                } else {
                    json!({ "data": jobs, "has_more": false })
                }
            }
            (_, [.., "batches", id]) => {
                self.jobs[number(id)].polls += 1;
                self.describe(path, number(id))
            }
            (_, [.., id, "content" | "results"]) => {
                let rows = self.results(number(id)).into_iter().rev();
                let wanted =
                    rows.filter(|row| id.starts_with('b') || row["error"].is_null() == id.starts_with('o'));
                return Response::status(200, &wanted.map(|row| format!("{row}\n")).collect::<String>());
            }
            _ => return Response::status(404, ""),
        };
        Response::status(200, &body.to_string())
    }

    fn create(&mut self, request: &Request, name: &Value, rows: &[Value], id: &str, body: &str) -> Response {
        let row = |row: &Value| {
            assert!(row[body]["stream"].is_null() && row[body]["stream_options"].is_null());
            let path = row["url"].as_str().unwrap_or(&request.path).into();
            (
                row.pointer(id).unwrap().clone(),
                Request { path, json: row[body].clone(), body: String::new(), ..request.clone() },
            )
        };
        let is_refused = self.queue.is_some_and(|most| rows.len() > most);
        self.jobs.push(Job {
            name: name.clone(),
            rows: rows.iter().map(row).collect(),
            polls: 0,
            is_refused,
        });
        match std::mem::take(&mut self.drops_creation) {
            true => Response::raw(""),
            false => Response::status(200, &self.describe(&request.path, self.jobs.len() - 1).to_string()),
        }
    }

    fn describe(&self, path: &str, number: usize) -> Value {
        let (job, now) = (&self.jobs[number], jiff::Timestamp::now());
        let has_ended = job.polls > 1;
        if path.contains("v1beta") {
            let state = if has_ended { "BATCH_STATE_SUCCEEDED" } else { "BATCH_STATE_RUNNING" };
            let output = has_ended
                .then(|| json!({ "inlinedResponses": { "inlinedResponses": self.results(number) } }));
            json!({ "name": format!("batches/b{number}"), "metadata": { "displayName": job.name, "state": state, "output": output } })
        } else if path.contains("messages") {
            json!({
                "id": format!("b{number}"), "created_at": now, "request_counts": { "processing": job.rows.len(), "succeeded": 0 },
                "processing_status": if has_ended { "ended" } else { "in_progress" },
            })
        } else {
            let mut batch = json!({ "id": format!("b{number}"), "created_at": now.as_second(), "metadata": job.name, "status": "validating" });
            if has_ended && job.is_refused {
                batch["status"] = "failed".into();
                batch["errors"] = json!({ "data": [{ "code": "token_limit_exceeded", "message": "Enqueued token limit reached" }] });
            } else if has_ended {
                batch["status"] = if self.loses_rows && number == 0 { "expired" } else { "completed" }.into();
                (batch["output_file_id"], batch["error_file_id"]) =
                    (json!(format!("o{number}")), json!(format!("e{number}")));
            }
            batch
        }
    }

    fn results(&self, number: usize) -> Vec<Value> {
        let result = |(place, (id, request)): (usize, &(Value, Request))| {
            let (is_lost, is_expired) = (self.loses_rows && number == 0 && place % 3 == 0, place % 2 == 0);
            let reply = whole_reply(request, 1000);
            match (request.path.contains("v1beta"), request.path.contains("messages"), is_lost) {
                (true, _, false) => json!({ "metadata": { "key": id }, "response": reply }),
                (true, _, true) => {
                    json!({ "metadata": { "key": id }, "error": { "code": 13, "message": "Internal" } })
                }
                (_, true, false) => {
                    json!({ "custom_id": id, "result": { "type": "succeeded", "message": reply } })
                }
                (_, true, true) if is_expired => json!({ "custom_id": id, "result": { "type": "expired" } }),
                (_, true, true) => {
                    json!({ "custom_id": id, "result": { "type": "errored", "error": { "error": { "type": "api_error" } } } })
                }
                (.., false) => {
                    json!({ "custom_id": id, "response": { "status_code": 200, "body": reply }, "error": null })
                }
                _ if is_expired => {
                    json!({ "custom_id": id, "response": null, "error": { "code": "batch_expired" } })
                }
                _ => {
                    json!({ "custom_id": id, "response": { "status_code": 500, "body": {} }, "error": null })
                }
            }
        };
        self.jobs[number].rows.iter().enumerate().map(result).collect()
    }

    /// The rows that were run, in all jobs.
    fn rows(&self) -> Vec<String> {
        let run = self.jobs.iter().filter(|job| !job.is_refused);
        run.flat_map(|job| &job.rows).map(|(id, _)| id.to_string()).collect()
    }
}

fn project(provider: &str, service: Service) -> (Labelling, Arc<Mutex<Service>>) {
    let service = Arc::new(Mutex::new(service));
    let mut project = Labelling::with(Repo::new(), Labelling::answer);
    let (served, shell) = (service.clone(), project.repo.clone());
    project.mock = Mock::answering(&["GET", "POST"], move |request| {
        let mut service = served.lock().unwrap();
        let response = service.answer(request);
        match service.kill.take() {
            Some((0, process)) => drop(shell.run("sh", &["-c", &format!("kill -9 {process}")])),
            later => service.kill = later.map(|(requests, process)| (requests - 1, process)),
        }
        response
    });
    use_provider(&project, provider);
    project.set("executor", "tier", "'batch'").write("labels.csv", Labelling::csv(ROWS));
    (project, service)
}

#[test]
fn one_job_answers_a_probe_and_its_replies_serve_every_tier() {
    for provider in PROVIDERS {
        let (project, service) = project(provider, Service::default());
        assert_whole(&project.json(PROBE));
        assert_whole(&project.set("executor", "tier", "").json(PROBE));
        let service = service.lock().unwrap();
        assert_eq!(
            (service.jobs.len(), service.rows().len() + service.ordinary_calls),
            (1, ROWS),
            "{provider}"
        );
        assert!(service.ordinary_calls <= 5);
    }
}

#[test]
fn only_failed_and_expired_rows_are_sent_again() {
    for provider in PROVIDERS {
        let (project, service) = project(provider, Service { loses_rows: true, ..Service::default() });
        assert_whole(&project.json(PROBE));
        let sizes: Vec<_> = service.lock().unwrap().jobs.iter().map(|job| job.rows.len()).collect();
        assert_eq!(sizes, [sizes[0], sizes[0].div_ceil(3)], "{provider}");
    }
}

#[test]
fn a_job_whose_creation_was_not_confirmed_is_found_again() {
    std::thread::scope(|scope| {
        for provider in PROVIDERS {
            scope.spawn(move || {
                let (project, service) =
                    project(provider, Service { drops_creation: true, ..Service::default() });
                assert_whole(&project.json(PROBE));
                assert_eq!(service.lock().unwrap().jobs.len(), 1, "{provider}");
            });
        }
    });
}

#[test]
fn kills_at_seeded_points_submit_no_row_twice() {
    let trial = |provider, seed| {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(seed);
        let (project, service) = project(provider, Service::default());
        let mut kills = 0;
        // From the upload, through the creation and the wait, to the download.
        for requests in [seed as usize, random.random_range(0..3), random.random_range(0..4)] {
            let mut held = service.lock().unwrap();
            let mut command = project.command(BINARY);
            let mut child = command.args(PROBE).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
            held.kill = Some((requests, child.id()));
            drop(held);
            kills += usize::from(child.wait().unwrap().code().is_none());
            service.lock().unwrap().kill = None;
        }
        assert_whole(&project.json(PROBE));
        let rows = service.lock().unwrap().rows();
        assert!(kills > 0 && rows.len() >= ROWS - 5);
        assert_eq!(rows.iter().collect::<HashSet<_>>().len(), rows.len(), "{provider}, seed {seed}");
    };
    std::thread::scope(|scope| {
        for provider in ["openai", "anthropic", "gemini"] {
            (0..3).for_each(|seed| drop(scope.spawn(move || trial(provider, seed))));
        }
    });
}

#[test]
fn two_commands_at_once_share_one_job() {
    let (project, service) = project("anthropic", Service::default());
    std::thread::scope(|scope| (0..2).for_each(|_| drop(scope.spawn(|| assert_whole(&project.json(PROBE))))));
    assert_eq!(service.lock().unwrap().jobs.len(), 1);
}

#[test]
fn a_full_queue_gets_smaller_jobs_and_the_refused_ones_cost_nothing() {
    let (project, service) = project("openai", Service { queue: Some(10), ..Service::default() });
    project.set("budget", "calls", &ROWS.to_string()).harness(PROBE).exits(0).says("batch queue is full");
    let service = service.lock().unwrap();
    assert_eq!(service.rows().len() + service.ordinary_calls, ROWS);
}

#[test]
fn a_job_holds_no_more_than_the_budget_allows() {
    let (project, service) = project("gemini", Service::default());
    for _ in 0..2 {
        project.set("budget", "calls", "20").harness(PROBE).exits(3).says("[budget] calls = 20");
        let service = service.lock().unwrap();
        assert_eq!(service.rows().len() + service.ordinary_calls, 20);
    }
}

#[test]
fn a_tier_that_is_not_offered_is_refused_before_any_call() {
    let (project, _) = project("groq", Service::default());
    project.harness(PROBE).exits(2).says("cannot be called at that tier");
    project.set("executor", "tier", "").set("editor", "tier", "'batch'");
    project.harness(PROBE).exits(2).says("[editor] cannot be called at that tier");
    assert!(project.mock.requests().is_empty());
}

#[test]
fn both_sides_of_the_gate_go_in_one_job() {
    let (project, service) = project("openai", Service::default());
    project.set("data", "holdout", "0.4").write("labels.csv", Labelling::csv(120)).commit("Settings");
    let run = project.json(&["run", "--k", "1"]);
    assert_eq!(run["verdict"], "adopted");
    let service = service.lock().unwrap();
    let is_the_gate = |job: &&Job| {
        let sides: HashSet<_> = job.rows.iter().map(|(_, request)| request.system()).collect();
        let cases: HashSet<_> = job.rows.iter().map(|(_, request)| request.user()).collect();
        (sides.len(), job.rows.len()) == (2, 2 * cases.len()) && run["holdout"]["records"] == cases.len()
    };
    assert_eq!(service.jobs.iter().filter(is_the_gate).count(), 1);
}
