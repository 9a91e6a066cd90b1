description: Synthetic LaTeX to Mizar, built from the library in data.path, with the copy baseline
family: translation
data:
  corpus: latex-mizar
  valid_rows: 2000
  test_rows: 2000
