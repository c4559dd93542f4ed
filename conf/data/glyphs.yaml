name: glyphs
