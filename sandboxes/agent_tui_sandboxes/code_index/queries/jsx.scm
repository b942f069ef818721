(jsx_text) @prose
