name: glyphs
_target_: rnnp.data.sources.glyphs.Glyphs
