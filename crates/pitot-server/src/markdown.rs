//! Turns an author's Markdown into HTML that can do nothing but show text and link to web pages.

use pitot_model::record::is_web_address;
use pulldown_cmark::{Alignment, CodeBlockKind, Event, LinkType, Options, Parser, Tag, TagEnd, html};

/// The author's own HTML becomes text. An image becomes a link to it, since the page loads nothing from elsewhere.
pub fn to_html(markdown: &str) -> String {
    // For each link or image that is open: whether it was kept.
    let mut open_links = Vec::new();
    let parser = Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH);
    let events = parser.filter_map(|event| match event {
        Event::Html(text) | Event::InlineHtml(text) => Some(Event::Text(text)),
        Event::Start(Tag::HtmlBlock) => Some(Event::Start(Tag::Paragraph)),
        Event::End(TagEnd::HtmlBlock) => Some(Event::End(TagEnd::Paragraph)),
        Event::Start(Tag::Link { dest_url, title, id, .. } | Tag::Image { dest_url, title, id, .. }) => {
            let is_kept = is_web_address(&dest_url) && !open_links.contains(&true);
            open_links.push(is_kept);
            is_kept.then_some(Event::Start(Tag::Link { link_type: LinkType::Inline, dest_url, title, id }))
        }
        Event::End(TagEnd::Link | TagEnd::Image) => open_links.pop()?.then_some(Event::End(TagEnd::Link)),
        // A code block's language would become a class, and a column's alignment a style.
        Event::Start(Tag::CodeBlock(_)) => Some(Event::Start(Tag::CodeBlock(CodeBlockKind::Indented))),
        Event::Start(Tag::Table(columns)) => Some(Event::Start(Tag::Table(vec![Alignment::None; columns.len()]))),
        other => Some(other),
    });
    let mut page = String::new();
    html::push_html(&mut page, events);
    page
}

#[cfg(test)]
mod tests {
    use super::to_html;

    #[test]
    fn markup_is_kept_and_all_else_stays_text() {
        for (markdown, html) in [
            ("# A *b*", "<h1>A <em>b</em></h1>"),
            ("[a](https://example.com/x)", r#"<p><a href="https://example.com/x">a</a></p>"#),
            ("![a](http://example.com/x.png)", r#"<p><a href="http://example.com/x.png">a</a></p>"#),
            ("[a](javascript:alert(1)) [b](//example.com) <data:text/html,c>", "<p>a b data:text/html,c</p>"),
            ("a <b onclick=x>b</b>", "<p>a &lt;b onclick=x&gt;b&lt;/b&gt;</p>"),
            ("<script>alert(1)</script>", "<p>&lt;script&gt;alert(1)&lt;/script&gt;</p>"),
            ("```button\n<i>\n```", "<pre><code>&lt;i&gt;\n</code></pre>"),
        ] {
            assert_eq!(to_html(markdown).trim_end(), html);
        }
        assert!(!to_html("| a |\n|--:|\n| 1 |").contains("style"));
    }
}
