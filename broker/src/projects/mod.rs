//! Finds the projects under the source roots.

pub(crate) mod checkouts;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    env, fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

use crate::{address::normalise, directory::Agent};

/// Reaches `root/host/owner/repo`.
const MAX_DEPTH: usize = 3;
/// Ends the search of a root that is a whole disk.
const MAX_FOLDERS: usize = 20_000;
const PROJECT_FILE: &str = ".openscout/project.json";
/// Files that make a folder a project although it is no repository.
const MARKERS: [&str; 6] =
    ["package.json", "AGENTS.md", "CLAUDE.md", "Cargo.toml", "pyproject.toml", "go.mod"];
const DEPENDENCY_FOLDERS: [&str; 3] = ["node_modules", "target", "vendor"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Project {
    pub name: String,
    pub root: PathBuf,
    contested: Option<String>,
}

impl Project {
    /// The project in `root`, named by its project file or else its folder.
    pub fn at(root: &Path) -> Result<Self, String> {
        let declared = declared_name(&root.join(PROJECT_FILE))?;
        let folder = root.file_name().unwrap_or_default().to_string_lossy();
        let name = normalise(declared.as_deref().unwrap_or(&folder));
        let name = if name.is_empty() { "project".to_owned() } else { name };
        Ok(Self { name, root: root.to_owned(), contested: None })
    }

    /// The nearest repository around `dir`, or else the nearest folder with a project file, or else
    /// the outermost marked one. Dotfiles or a stray marker must not make a whole home or source
    /// root the project. `source_roots` is called only when a marker is found.
    pub fn root_around(dir: &Path, source_roots: impl FnOnce() -> Vec<PathBuf>) -> Option<&Path> {
        let home = env::home_dir().and_then(|home| home.canonicalize().ok());
        let holds_home = |dir: &Path| home.as_ref().is_some_and(|home| home.starts_with(dir));
        let folders = || dir.ancestors().take_while(|dir| !holds_home(dir));
        let nearest = |name| folders().find(|dir| dir.join(name).exists());
        nearest(".git").or_else(|| nearest(PROJECT_FILE)).or_else(|| {
            folders().find(|dir| is_marked(dir))?;
            let roots: Vec<_> = source_roots().iter().flat_map(|it| it.canonicalize()).collect();
            let inside = folders().take_while(|dir| !roots.iter().any(|root| root == dir));
            inside.filter(|dir| is_marked(dir)).last()
        })
    }

    pub fn answers_to(&self, name: &str) -> bool {
        self.name == name || self.contested.as_deref() == Some(name)
    }

    /// Reads the branches afresh, since they change with no trace in the folders that we watch.
    pub fn agent(&self) -> Agent {
        Agent {
            name: self.name.clone(),
            contested: self.contested.clone(),
            branch: checkouts::branch(&self.root),
            worktrees: checkouts::others(&self.root).into_keys().collect(),
            revision: checkouts::revision(&self.root),
        }
    }

    /// The folder where `workspace` is checked out.
    pub fn checkout(&self, workspace: Option<&str>) -> Option<PathBuf> {
        match workspace {
            Some(wanted) if checkouts::branch(&self.root).as_deref() != Some(wanted) => {
                checkouts::others(&self.root).remove(wanted)
            }
            _ => Some(self.root.clone()),
        }
    }
}

/// The result of one search, which knows when it is out of date.
#[derive(Debug, Default)]
pub struct Catalog {
    pub projects: Vec<Project>,
    /// Folders that were passed over, and why.
    pub warnings: Vec<String>,
    /// The folders in which a new project would appear, with their times of change.
    watched: Vec<(PathBuf, Option<SystemTime>)>,
}

impl Catalog {
    pub fn scan(roots: &[PathBuf]) -> Self {
        let mut catalog = Self::default();
        let mut found = BTreeSet::new();
        for root in roots {
            catalog.search(root, &mut found);
        }
        for root in found {
            match Project::at(&root) {
                Ok(project) => catalog.projects.push(project),
                Err(warning) => catalog.warnings.push(warning),
            }
        }
        catalog.settle_names();
        catalog
    }

    pub fn is_current(&self) -> bool {
        self.watched.iter().all(|(dir, changed)| changed_at(dir) == *changed)
    }

    /// Breadth first, so that the limit cuts off the deepest folders.
    fn search(&mut self, root: &Path, found: &mut BTreeSet<PathBuf>) {
        if is_declared(root) {
            found.extend(root.canonicalize());
        }
        let mut level = vec![(root.to_owned(), found.contains(root))];
        let mut seen = 0;
        for depth in 1..=MAX_DEPTH {
            for (parent, inside_project) in std::mem::take(&mut level) {
                self.watched.push((parent.clone(), changed_at(&parent)));
                for dir in subfolders(&parent) {
                    seen += 1;
                    if seen > MAX_FOLDERS {
                        let root = root.display();
                        self.warnings.push(format!(
                            "{root} has over {MAX_FOLDERS} folders; name narrower source roots"
                        ));
                        return;
                    }
                    let declared = is_declared(&dir);
                    let marked = !declared && !inside_project && is_marked(&dir);
                    if declared || marked {
                        found.extend(dir.canonicalize());
                    }
                    if !declared && depth < MAX_DEPTH {
                        level.push((dir, inside_project || marked));
                    }
                }
            }
        }
    }

    /// Projects that want one name each get their parent folder's name in front.
    fn settle_names(&mut self) {
        let mut wanted = BTreeMap::<String, usize>::new();
        for project in &self.projects {
            *wanted.entry(project.name.clone()).or_default() += 1;
        }
        let mut taken: BTreeSet<_> = wanted.keys().cloned().collect();
        for project in self.projects.iter_mut().filter(|project| wanted[&project.name] > 1) {
            let mut name = project.name.clone();
            let mut parents = project.root.iter().rev().skip(1);
            while taken.contains(&name) {
                let parent = parents.next().map_or("other".into(), |dir| dir.to_string_lossy());
                name = normalise(&format!("{parent}-{name}"));
            }
            taken.insert(name.clone());
            project.contested = Some(std::mem::replace(&mut project.name, name));
        }
        self.projects.sort_by(|a, b| a.name.cmp(&b.name));
    }
}

fn is_declared(dir: &Path) -> bool {
    dir.join(".git").exists() || dir.join(PROJECT_FILE).exists()
}

fn is_marked(dir: &Path) -> bool {
    MARKERS.iter().any(|marker| dir.join(marker).exists())
}

fn changed_at(dir: &Path) -> Option<SystemTime> {
    fs::metadata(dir).and_then(|meta| meta.modified()).ok()
}

fn subfolders(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries
        .filter(|entry| {
            let name = entry.file_name();
            let name = name.to_string_lossy();
            let is_dir =
                |kind: fs::FileType| kind.is_dir() || kind.is_symlink() && entry.path().is_dir();
            !name.starts_with('.')
                && !DEPENDENCY_FOLDERS.contains(&&*name)
                && entry.file_type().is_ok_and(is_dir)
        })
        .map(|entry| entry.path())
}

fn declared_name(file: &Path) -> Result<Option<String>, String> {
    let broken = |error: &dyn std::fmt::Display| format!("{} is broken: {error}", file.display());
    if !file.exists() {
        return Ok(None);
    }
    let text = fs::read_to_string(file).map_err(|error| broken(&error))?;
    let settings: serde_json::Value =
        serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|e| broken(&e))?;
    Ok(settings["agent"]["id"].as_str().map(str::to_owned))
}
