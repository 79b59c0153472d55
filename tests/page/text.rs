//! What agents write stays text, at any size.

use serde_json::json;

use super::{Scene, answer_with, button};

const MARKUP: &str = "<img src=x onerror=alert(1)><script>alert(2)</script>";

/// Has `text` come back as an answer, and opens it on the phone.
fn read_back(scene: &Scene, text: &str) {
    let file = scene.mini.write("prompt", text);
    let ask = scene.mini.ask(&["--to", "vox#echo", "--prompt-file", file.to_str().unwrap()]);
    let id = scene.mini.ended(&ask)["id"].take();
    scene.phone.evaluate(&format!("location.hash = '#/work/' + {id}"));
}

#[test]
#[ignore = "needs root and a browser"]
fn markup_and_escape_sequences_stay_text() {
    let scene = Scene::with_control();
    let phone = &scene.phone;
    let command = format!(r"echo {MARKUP} \u001b[2K\u202etxt.sh\u200b");
    scene.mini.write("turn", format!("ask a '{command}'"));
    scene.mini.ask(&["--to", "vox", MARKUP]);
    let spelled = format!(r"echo {MARKUP} \u{{1b}}[2K\u{{202e}}txt.sh\u{{200b}}");
    assert_eq!(phone.text("article pre"), spelled);
    assert_eq!(phone.text("article .about"), MARKUP);

    let links = "[run](javascript:alert(3)) [data](data:text/html,x) [here](/v1/asks) \
                 ![pixel](https://example.com/p.png) <https://example.com/a> [mail](mailto:a@example.com)";
    let blocks = "1. one\n   - `in<ner>`\n2. *two* a_b_c\n\n| a | b |\n|-|-:|\n| **1** | 2 |\n\n\
                  > quoted\n\n```html\n<b>**code**</b>\n```";
    read_back(
        &scene,
        &format!("{MARKUP}\r\n\r\n\x1b]0;title\x07\u{202e}end\n\n{links}\n\n{blocks}"),
    );
    phone.sees(&answer_with("quoted"));
    let answer = phone.text("section .prose");
    for kept in [MARKUP, r"\u{1b}]0;title\u{7}\u{202e}end", "(javascript:alert(3))", "a_b_c"] {
        assert!(answer.contains(kept), "no {kept} in {answer}");
    }
    assert_eq!(phone.text("section pre"), "<b>**code**</b>");
    let each = |selector: &str, property: &str| {
        phone.evaluate(&format!(
            "[...document.querySelectorAll({selector:?})].map(e => e.{property})"
        ))
    };
    let safe = ["https://example.com/p.png", "https://example.com/a", "mailto:a@example.com"];
    assert_eq!(each("section .prose a", "href"), json!(safe));
    assert_eq!(each("#app img, #app script, #app b", "outerHTML"), json!([]));
    let shaped = each("section :is(ol ul code, ol em, td strong, blockquote)", "innerText");
    assert_eq!(shaped, json!(["in<ner>", "two", "1", "quoted"]));
}

#[test]
#[ignore = "needs root and a browser"]
fn a_huge_or_tangled_answer_is_drawn_a_piece_at_a_time() {
    let scene = Scene::with_control();
    let phone = &scene.phone;
    let drawn = || phone.text("section .prose").len();
    read_back(&scene, &format!("```\n{}", "# a line of code\n".repeat(1 << 20)));
    phone.sees(&button("Download"));
    let first = drawn();
    phone.tap("section .more");
    assert!(first < 40_000 && drawn() > first + 30_000, "{first}");
    phone.misses("section h3");

    for (name, tangle) in [
        ("quotes", "> "),
        ("lists", "- x"),
        ("stars", "*a "),
        ("links", "[a]("),
        ("escapes", "\x1b"),
    ] {
        read_back(&scene, &format!("The {name}.\n\n{}", tangle.repeat(100_000)));
        phone.sees(&answer_with(&format!("The {name}.")));
        phone.tap("section .more");
        assert!(drawn() > 30_000);
    }
}
