//! Files by build id from debuginfod servers, through elfutils' client and its cache.

use std::io;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::{env, iter, thread};

use super::places::{as_path, hexadecimal};
use crate::warning::Warning;

/// The client's own defaults would let a silent server take three tries of 90 s.
const DEFAULTS: [(&str, &str); 2] = [("DEBUGINFOD_TIMEOUT", "20"), ("DEBUGINFOD_RETRY_LIMIT", "0")];
/// How the client says that every server answered, and none has the file.
const NOT_FOUND: &str = "No such file or directory";

/// The servers to ask, and the folder in which their client keeps what they sent.
#[derive(Clone, Debug, Default)]
pub struct Debuginfod {
    /// The servers' URLs. With none, nothing is asked over the network.
    pub urls: Vec<String>,
    /// The client's cache. It is read even without a server.
    pub cache: Option<PathBuf>,
}

impl Debuginfod {
    /// What `$DEBUGINFOD_URLS` and the client's other variables say.
    pub fn from_environment() -> Self {
        let variable = |name| env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
        let old =
            || Some(env::home_dir()?.join(".debuginfod_client_cache")).filter(|it| it.is_dir());
        let caches =
            || variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        let cache = variable("DEBUGINFOD_CACHE_PATH").or_else(old);
        let urls = env::var("DEBUGINFOD_URLS").unwrap_or_default();
        Self {
            urls: urls.split_whitespace().map(String::from).collect(),
            cache: cache.or_else(|| Some(caches()?.join("debuginfod_client"))),
        }
    }

    /// `None` if the servers answered, and lack the file.
    fn ask(&self, kind: &str, id: &[u8]) -> io::Result<Option<PathBuf>> {
        let mut client = Command::new("debuginfod-find");
        client.args([kind, &hexadecimal(id)]).stdin(Stdio::null());
        client.env("DEBUGINFOD_URLS", self.urls.join(" ")).env("LC_ALL", "C");
        client.envs(self.cache.iter().map(|cache| ("DEBUGINFOD_CACHE_PATH", cache)));
        client.envs(DEFAULTS.into_iter().filter(|(name, _)| env::var_os(name).is_none()));
        let output = client.output()?;
        let errors = String::from_utf8_lossy(&output.stderr);
        match errors.lines().last().unwrap_or_default() {
            _ if output.status.success() => {
                Ok(Some(as_path(output.stdout.trim_ascii_end()).into()))
            }
            last if last.ends_with(NOT_FOUND) => Ok(None),
            last => Err(io::Error::other(last.rsplit(": ").next().unwrap_or(last))),
        }
    }
}

pub struct Client {
    cache: Option<PathBuf>,
    servers: Mutex<Servers>,
}

struct Servers {
    /// Those that have not failed.
    left: Debuginfod,
    are_tried: bool,
    warnings: Vec<Warning>,
}

impl Client {
    pub fn new(left: Debuginfod) -> Self {
        let (cache, are_tried) = (left.cache.clone(), left.urls.len() < 2);
        Self { cache, servers: Mutex::new(Servers { left, are_tried, warnings: Vec::new() }) }
    }

    /// The `executable` or the `debuginfo` of a build: the cache's, and then a server's.
    pub fn files<'a>(&'a self, kind: &'a str, id: &'a [u8]) -> impl Iterator<Item = PathBuf> + 'a {
        let cached = self.cache.iter().map(move |cache| cache.join(hexadecimal(id)).join(kind));
        cached.chain(iter::once_with(move || self.servers.lock().ok()?.fetch(kind, id)).flatten())
    }

    pub fn take_warnings(&self) -> Vec<Warning> {
        self.servers.lock().map(|mut it| std::mem::take(&mut it.warnings)).unwrap_or_default()
    }
}

impl Servers {
    fn fetch(&mut self, kind: &str, id: &[u8]) -> Option<PathBuf> {
        if !std::mem::replace(&mut self.are_tried, true) {
            self.try_each();
        }
        let answer = (!self.left.urls.is_empty()).then(|| self.left.ask(kind, id))?;
        answer.unwrap_or_else(|error| {
            self.give_up(&self.left.urls.clone(), &error);
            None
        })
    }

    /// The client asks all servers at once and does not say which one hung. So each is first asked
    /// alone for a file that none has, with a cache of its own, since a cache remembers a miss.
    fn try_each(&mut self) {
        let try_one = |url: &String| {
            let cache = tempfile::tempdir()?;
            let alone =
                Debuginfod { urls: vec![url.clone()], cache: Some(cache.path().join("cache")) };
            alone.ask("debuginfo", &[0; 20])
        };
        let urls = self.left.urls.clone();
        thread::scope(|scope| {
            let tries: Vec<_> =
                urls.iter().map(|url| (url, scope.spawn(move || try_one(url)))).collect();
            for (url, answer) in tries {
                if let Ok(Err(error)) = answer.join() {
                    self.give_up(std::slice::from_ref(url), &error);
                }
            }
        });
    }

    fn give_up(&mut self, urls: &[String], error: &io::Error) {
        self.left.urls.retain(|url| !urls.contains(url));
        // A URL may start with a name and a password.
        let hosts: Vec<_> = urls.iter().filter_map(|url| url.rsplit('@').next()).collect();
        self.warnings.push(match error.kind() {
            io::ErrorKind::NotFound => Warning::NoDebuginfodClient,
            _ => Warning::ServerFailed(hosts.join(" "), error.to_string()),
        });
    }
}
