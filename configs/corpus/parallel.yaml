description: Parallel text, one sentence a line (data.path, data.target_path), with the copy baseline
family: translation
