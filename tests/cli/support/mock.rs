//! A model on loopback that answers as a test says, in whichever protocol it is asked.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    thread,
};

use serde_json::Value;

use super::Response;

pub struct Mock {
    port: u16,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    requests: Mutex<Vec<Request>>,
    busy: AtomicUsize,
    peak: AtomicUsize,
    closed: AtomicBool,
}

impl Mock {
    /// `answer` runs on one thread per connection, so it may sleep. It sees only POST requests.
    pub fn start(answer: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        Self::answering(&["POST"], answer)
    }

    pub fn answering(
        methods: &'static [&str],
        answer: impl Fn(&Request) -> Response + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self { port: listener.local_addr().unwrap().port(), state: Arc::default() };
        let (state, answer) = (mock.state.clone(), Arc::new(answer));
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !state.closed.load(SeqCst)) {
                let (state, answer) = (state.clone(), answer.clone());
                thread::spawn(move || serve(stream, methods, &state, &*answer));
            }
        });
        mock
    }

    /// `http://127.0.0.1:PORT`, which serves as `base_url` for every provider.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// Every POST so far, in order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        self.state.requests.lock().unwrap().clone()
    }

    /// The most requests that were being answered at once.
    pub fn peak(&self) -> usize {
        self.state.peak.load(SeqCst)
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.state.closed.store(true, SeqCst);
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

fn serve(
    mut stream: TcpStream,
    methods: &[&str],
    state: &State,
    answer: &dyn Fn(&Request) -> Response,
) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let mut reader = BufReader::new(stream.try_clone().ok()?);
    loop {
        let mut request = Request::read(&mut reader)?;
        let response = if methods.contains(&&*request.method) {
            {
                let mut requests = state.requests.lock().unwrap();
                request.number = requests.len();
                requests.push(request.clone());
            }
            state.peak.fetch_max(state.busy.fetch_add(1, SeqCst) + 1, SeqCst);
            let response = answer(&request);
            state.busy.fetch_sub(1, SeqCst);
            response
        } else {
            Response::status(404, "")
        };
        stream.write_all(&response.bytes(&request)).ok()?;
        if response.closes() {
            return None;
        }
    }
}

#[derive(Clone, Debug)]
pub struct Request {
    /// Its place among the mock's requests, from 0.
    pub number: usize,
    pub method: String,
    /// With the query.
    pub path: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: String,
    pub json: Value,
}

impl Request {
    fn read(reader: &mut BufReader<TcpStream>) -> Option<Self> {
        let start = read_line(reader)?;
        let mut start = start.split(' ').map(String::from);
        let (method, path) = (start.next()?, start.next()?);
        let mut headers = BTreeMap::new();
        while let Some((name, value)) = read_line(reader)?.split_once(':') {
            headers.insert(name.to_lowercase(), value.trim().to_owned());
        }
        let mut body = Vec::new();
        let length = headers.get("content-length").map_or(0, |length| length.parse().unwrap());
        reader.take(length).read_to_end(&mut body).ok().filter(|&read| read as u64 == length)?;
        while headers.contains_key("transfer-encoding") {
            let size = u64::from_str_radix(&read_line(reader)?, 16).ok()?;
            reader.take(size).read_to_end(&mut body).ok()?;
            read_line(reader)?;
            if size == 0 {
                break;
            }
        }
        let (json, body) =
            (serde_json::from_slice(&body).unwrap_or_default(), String::from_utf8_lossy(&body).into());
        Some(Self { number: 0, method, path, headers, body, json })
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    fn turns(&self) -> impl Iterator<Item = &Value> {
        ["messages", "input", "contents"].into_iter().flat_map(|key| list(&self.json[key]))
    }

    /// All system and developer text.
    pub fn system(&self) -> String {
        let fields = ["system", "instructions", "systemInstruction"].map(|key| &self.json[key]);
        let turns = self.turns().filter(|turn| turn["role"] == "system" || turn["role"] == "developer");
        fields
            .into_iter()
            .chain(turns)
            .map(text)
            .filter(|text| !text.is_empty())
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// The text of each user turn that has any.
    pub fn users(&self) -> Vec<String> {
        self.turns().filter(|turn| turn["role"] == "user").map(text).filter(|text| !text.is_empty()).collect()
    }

    /// The last user text.
    pub fn user(&self) -> String {
        self.users().pop().unwrap_or_default()
    }

    /// The names of the tools on offer.
    pub fn tools(&self) -> Vec<String> {
        let tools = list(&self.json["tools"]).iter();
        let tools = tools
            .flat_map(|tool| list(&tool["functionDeclarations"]).iter().chain([tool, &tool["function"]]));
        tools.filter_map(|tool| tool["name"].as_str()).map(String::from).collect()
    }

    /// What every tool call so far returned, in order. Its length tells a script which step is next.
    pub fn tool_results(&self) -> Vec<String> {
        let parts = self
            .turns()
            .flat_map(|turn| list(&turn["content"]).iter().chain(list(&turn["parts"])).chain([turn]));
        let result = |part: &Value| {
            if let Some(response) = part["functionResponse"]["response"].as_object() {
                Some(response.values().map(text).collect())
            } else if part["role"] == "tool" || part["type"] == "tool_result" {
                Some(text(&part["content"]))
            } else {
                part["type"]
                    .as_str()
                    .filter(|kind| kind.ends_with("call_output"))
                    .map(|_| text(&part["output"]))
            }
        };
        parts.filter_map(result).collect()
    }
}

fn read_line(reader: &mut impl BufRead) -> Option<String> {
    reader.lines().next()?.ok()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The text of a string, a turn or a list of parts.
fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(parts) => {
            parts.iter().filter_map(|part| part["text"].as_str()).collect::<Vec<_>>().join("\n")
        }
        Value::Object(turn) => turn.get("content").or(turn.get("parts")).map(text).unwrap_or_default(),
        _ => String::new(),
    }
}
