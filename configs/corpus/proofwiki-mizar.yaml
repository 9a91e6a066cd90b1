description: ProofWiki to Mizar (data.path, data.proofwiki_path, data.aligned_path), with the copy baseline
family: translation
data:
  corpus: proofwiki-mizar
  columns: {source: latex, target: mizar}
  test_rows: 131 # the other aligned statements are for validation
