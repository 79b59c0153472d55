use super::*;

fn tree(files: &[(&str, &str)]) -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    for (path, text) in files {
        let path = dir.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    dir
}

fn names(catalog: &Catalog) -> Vec<&str> {
    catalog.projects.iter().map(|project| project.name.as_str()).collect()
}

#[test]
fn repositories_and_marked_folders_are_projects() {
    let dir = tree(&[
        ("CLAUDE.md", ""),
        ("My App/.git/HEAD", "ref: refs/heads/feat/X\n"),
        ("My App/nested/.git/HEAD", ""),
        ("host/owner/deep/.git/HEAD", ""),
        ("site/package.json", ""),
        ("site/packages/ui/package.json", ""),
        ("site/node_modules/dep/.git/HEAD", ""),
        ("named/.openscout/project.json", "\u{feff}{\"agent\": {\"id\": \"Vox\"}}\r\n"),
        ("photos/cat.jpg", ""),
    ]);
    let catalog = Catalog::scan(&[dir.path().to_owned(), dir.path().join("host")]);
    assert_eq!(names(&catalog), ["deep", "my-app", "site", "vox"]);
    assert_eq!(catalog.projects[1].agent().id(None, "mini"), "my-app.feat-x.mini");
}

#[test]
fn a_shared_name_is_split_by_parent_folder() {
    let dir = tree(&[("home/api/.git/HEAD", ""), ("work/api/.git/HEAD", "")]);
    let catalog = Catalog::scan(&[dir.path().to_owned()]);
    assert_eq!(names(&catalog), ["home-api", "work-api"]);
    assert!(catalog.projects.iter().all(|project| project.answers_to("api")));
}

#[test]
fn a_broken_project_file_is_reported_and_spares_the_rest() {
    let dir = tree(&[("bad/.openscout/project.json", "{"), ("good/go.mod", "")]);
    let catalog = Catalog::scan(&[dir.path().to_owned()]);
    assert_eq!(names(&catalog), ["good"]);
    assert!(catalog.warnings[0].contains("bad/.openscout/project.json is broken"));
}

#[test]
fn a_new_folder_dates_the_catalog() {
    let dir = tree(&[("old/go.mod", "")]);
    fs::File::open(dir.path()).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    let catalog = Catalog::scan(&[dir.path().to_owned()]);
    assert!(catalog.is_current());
    fs::create_dir(dir.path().join("new")).unwrap();
    assert!(!catalog.is_current());
}
