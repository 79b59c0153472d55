//! The page's weight, and how long Chromium takes to open it on a new node and on a full one.

use crate::{
    browser::Browser,
    history::{compare, fill},
    lab::Lab,
    measure::against_target,
    support::Host,
};

const RUNS: usize = 30;
const LOADED_BYTES: &str = "performance.getEntries()
    .filter((entry) => entry.encodedBodySize && entry.initiatorType !== 'fetch')
    .reduce((sum, entry) => sum + entry.encodedBodySize, 0)";
/// Looks on every frame, where the driver's own waits would back off.
const LISTED: &str = "new Promise(function look(found) {
    document.querySelector('a.row') ? found() : requestAnimationFrame(() => look(found));
})";

pub(crate) fn size_and_opening() {
    let lab = Lab::new();
    let machine = lab.machine();
    let hosts = [100, 100_000].map(|flights| {
        let host = Host::bare("laptop", Some(machine.name()));
        host.project("vox");
        host.set_up();
        fill(&host, flights, flights);
        host
    });
    // A browser for each, since the driver fails a page that calls another origin.
    let sign_in = |host: &Host| {
        let browser = Browser::desktop(&machine);
        browser.open(host.json(&["server", "open"])["url"].as_str().unwrap());
        browser.sees("text=All clear");
        let origin = browser.evaluate("location.origin").as_str().unwrap().to_owned();
        (host.path(""), browser, origin)
    };
    let pages = hosts.each_ref().map(sign_in);
    let kilobytes = pages[0].1.evaluate(LOADED_BYTES).as_f64().unwrap() / 1000.0;
    against_target("the page's files, as sent", kilobytes, 150.0, " KB");

    let ratio = compare("opening it, until the work is listed", &hosts, RUNS, |host, samples| {
        let (_, browser, origin) = pages.iter().find(|(home, ..)| *home == host.path("")).unwrap();
        // With the same address, the browser would not load it again.
        let address = format!("{origin}/?{}#/work", fastrand::u64(..));
        samples.time(|| {
            browser.open(&address);
            browser.evaluate(LISTED);
        });
    });
    against_target("with 100,000 flights, over 100", ratio, 1.5, "");
}
