"""Files, devices and stored state.

Recordings   `reading` opens a file as a `recording.Recording`, and `writing` saves one, through `formats/`.
             `roles` and `selection` choose the channels, `clock` finds the rate and the gaps, and `extent`
             measures what a writer must know first. `events` fits triggers and markers to the format.
Live input   `lsl/`, with `lsl_channels` as for XDF, `replay` for a recording, and `live/` for the rest.
Our files    `checkpoint` and `saved_models` for models, `state_folder` and `version_marks` for `--state`.
             `recorder`, `record_file`, `record_parts` and `record_reader` are for `--record`.
             They are made of `entries`, and kept `private`.
"""
