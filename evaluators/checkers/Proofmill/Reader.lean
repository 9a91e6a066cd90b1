import Proofmill.Guard
/-! Reads one statement with Lean's own parser. A theorem's proof is only cut into tokens. -/
open Lean Parser Elab

namespace Proofmill

def maxNesting := 100

def attributes := words "simp ext norm_cast reducible grind refl symm trans congr inline"

def options := words "maxHeartbeats maxRecDepth synthInstance linter pp autoImplicit relaxedAutoImplicit
  checkBinderAnnotations"

def theoremKeywords := words "theorem lemma example"

def valueKeywords := words "def instance abbrev"

def typeKeywords := words "structure class inductive"

def placeholders := words ":= where by sorry admit"

def brackets := "([{⟨⦃⟦⟪⌊⌈‹⁅⟮".toList.zip ")]}⟩⦄⟧⟫⌋⌉›⁆⟯".toList

abbrev ReadM := ReaderT InputContext (StateRefT ParserState CheckM)

def syntaxError (message : String) : Failure := ⟨"syntax_error", message⟩

def ReadM.over (text : String) (reader : ReadM α) : CheckM α :=
  (reader (mkInputContext text "")).run' (mkParserState text)

def attempt (parser : ParserFn) : ReadM ParserState := do
  let env ← getEnv
  let scope ← (Command.getScope : Command.CommandElabM _)
  let input ← readThe InputContext
  -- An `open` changes the tokens, so nothing cached may be kept.
  let fresh := { mkParserState input.fileMap.source with pos := (← getThe ParserState).pos }
  -- Without Mathlib, its `eval% x` would pass for a remainder.
  let table := (getTokenTable env).insert "eval%" "eval%"
  return parser.run input { env, options := {}, openDecls := scope.openDecls } table fresh

def take (parser : ParserFn) : ReadM Syntax := do
  let state ← attempt parser
  if let some (position, _, error) := state.allErrors[0]? then
    let place := (← readThe InputContext).fileMap.toPosition position
    fail (syntaxError s!"{place.line}:{place.column}: {error}")
  set state
  return if state.stxStack.isEmpty then .missing else state.stxStack.back

def wordOf : Syntax → String
  | .atom _ word => word
  | .ident _ raw _ _ => raw.toString
  | _ => ""

def nextWord : ReadM String := do
  let state ← attempt tokenFn
  return if state.hasError then "" else wordOf state.stxStack.back

def atEnd : ReadM Bool := return !(← attempt eoiFn).hasError

/-- The tokens from here on. A character that is no token here may be one of Mathlib's, so it stands for itself. -/
def tokens : ReadM (Array Syntax) := do
  let character := rawFn (satisfyFn fun _ => true) (trailingWs := true)
  let token := orelseFn (atomicFn Command.docComment.fn) (orelseFn (atomicFn tokenFn) character)
  let state ← attempt (andthenFn whitespace (manyFn token))
  return if state.stxStack.isEmpty then #[] else state.stxStack.back.getArgs

/-- The closing brackets still due, or none if one closes the wrong bracket. -/
def openBrackets (found : Array Syntax) : CheckM (Option (List Char)) := do
  let mut expected := []
  for token in found do
    let .atom _ word := token | continue
    for character in word.toList do
      if let some closing := brackets.lookup character then
        expected := closing :: expected
        if expected.length > maxNesting then fail (syntaxError s!"Brackets are nested more than {maxNesting} deep.")
      else if brackets.any (·.2 == character) then
        if expected.head? != some character then return none
        expected := expected.drop 1
  return expected

def startsLine (token : Syntax) : ReadM Bool := do
  let map := (← readThe InputContext).fileMap
  return token.getPos?.any fun position => (map.toPosition position).column == 0

def isCommand (token : Syntax) : ReadM Bool := do
  let word := wordOf token
  if ["open", "set_option", "scoped", "local"].contains word then return ← startsLine token
  let commands := (parserExtension.getState (← getEnv)).categories.find? `command
  return word == "lemma" ||
    token.isAtom && word.length > 1 && commands.any (·.tables.leadingTable.contains (.mkSimple word))

def refuseCommand (token : Syntax) : ReadM Unit := do
  if ← isCommand token then
    fail ⟨"refused", s!"`{wordOf token}` starts another command. Only one statement is allowed."⟩

/-- Each namespace by itself, so that an unknown one does not keep the others shut. -/
def openEach (command : Syntax) : Command.CommandElabM Unit := do
  let declaration := command[1]
  let last := declaration.getNumArgs - 1
  let several := declaration.isOfKind ``Command.openSimple || declaration.isOfKind ``Command.openScoped
  let single (name : Syntax) := command.setArg 1 (declaration.setArg last (mkNullNode #[name]))
  for one in if several then declaration[last].getArgs.map single else #[command] do
    Command.elabCommand one

def readOpen : ReadM Unit := do
  let command ← take Command.open.fn
  guard command[1]
  (openEach command : Command.CommandElabM _)

/-- Imports and options are read and ignored. -/
def readPreamble : ReadM Unit := do
  repeat
    match ← nextWord with
    | "import" => discard (take (andthenFn tokenFn rawIdentFn))
    | "open" => readOpen
    | "set_option" =>
      let name := (← take Command.set_option.fn)[1].getId
      unless options.contains name.getRoot do fail (refusal s!"The option `{name}`")
    | _ => break
    if (← nextWord) == "in" then discard (take tokenFn)

def readModifiers : ReadM Unit := do
  let modifiers ← take (Command.declModifiers false).fn
  for use in modifiers[1][0][1].getSepArgs do
    let word := ((use[1].find? fun part => part.isAtom || part.isIdent).map wordOf).getD ""
    unless listed attributes word do fail (refusal s!"The attribute `{word}`")

def checkProof : ReadM Unit := do
  if ← atEnd then return
  let found ← tokens
  if (found[1]?.map wordOf) == some "begin" then fail (syntaxError "`begin` starts a proof of Lean 3.")
  found.forM refuseCommand
  match ← nextWord with
  | "where" => pure ()
  | "|" => discard (take (symbol "|" >> sepBy1 (sepBy1 termParser ", ") " | " >> symbol "=>").fn)
  | _ => discard (take (symbol ":=").fn)
  if (← openBrackets found) != some [] then fail (syntaxError "The brackets of the proof do not match.")

/-- A `name` is a `declId`, or missing. -/
inductive Statement where
  | claim (name signature : Syntax)
  /-- A definition with no body, as in `def t : Group G := sorry`. It asks for a term as a theorem asks for a proof. -/
  | construction (name signature : Syntax)
  | definition (command : Syntax)

def noBody := "The definition has no body, and its type asks for nothing."

partial def endsInSort (type : Syntax) : Bool :=
  if [``Term.arrow, ``Term.depArrow, ``Term.forall].any type.isOfKind then endsInSort type.getArgs.back!
  else [``Term.prop, ``Term.type, ``Term.sort].any type.isOfKind || ["Type*", "Sort*"].contains (leadingWord type)

def readHead (keyword : String) : ReadM (Syntax × Syntax) := do
  let named := keyword != "example" && (keyword != "instance" || !(← attempt identFn).hasError)
  let name ← if named then take Command.declId.fn else pure .missing
  return (name, ← take Command.declSig.fn)

def onlyPlaceholders : ReadM Bool := return (← tokens).all fun token => listed placeholders (wordOf token)

def hasBody (keyword : String) : ReadM Bool := do
  unless listed valueKeywords keyword do return listed typeKeywords keyword
  let start ← getThe ParserState
  let found ← tryCatchThe Failure (readHead keyword *> not <$> onlyPlaceholders) fun _ => pure true
  set start
  return found

/-- A value, a field, a parent or a constructor. -/
def contents := [``Command.declValSimple, ``Command.declValEqns, ``Command.whereStructInst, ``Command.structParent,
  ``Command.structSimpleBinder, ``Command.structExplicitBinder, ``Command.structImplicitBinder,
  ``Command.structInstBinder, ``Command.ctor]

/-- Of its modifiers only `partial` is kept, without which it may not elaborate. -/
def readDefinition : ReadM Statement := do
  let command ← take Command.declaration.fn
  (← tokens).forM refuseCommand
  unless ← atEnd do fail (syntaxError s!"`{← nextWord}` follows the end of the definition.")
  guard command[1]
  unless (command.find? fun part => contents.any part.isOfKind).isSome do fail (syntaxError noBody)
  let kept (modifier : Syntax) := if modifier[0].isOfKind ``Command.partial then modifier else mkNullNode
  return .definition (command.setArg 0 (command[0].modifyArgs (·.map kept)))

def readDeclaration (keyword : String) (beforeModifiers : ParserState) : ReadM Statement := do
  if ← hasBody keyword then
    set beforeModifiers
    return ← readDefinition
  let (name, signature) ← readHead keyword
  let isClaim ← pure (keyword == "theorem" || keyword == "lemma") <||> not <$> onlyPlaceholders
  checkProof
  guard signature
  if isClaim then return .claim name signature
  if endsInSort signature[1][1] then fail (syntaxError noBody)
  return .construction name signature

def readStatement : ReadM Statement := do
  let all ← tokens
  for token in all do checkWord token
  if all.size > maxNesting then discard (openBrackets all)
  discard (take whitespace)
  readPreamble
  let beforeModifiers ← getThe ParserState
  readModifiers
  let keyword ← nextWord
  unless [theoremKeywords, valueKeywords, typeKeywords].any (listed · keyword) do
    (← tokens)[0]?.forM refuseCommand
    fail (syntaxError "Expected a statement that starts with `theorem`, `lemma`, `example` or `def`.")
  discard (take tokenFn)
  let start := (← getThe ParserState).pos
  let rest := all.filter (·.getPos?.any (start ≤ ·))
  tryCatchThe Failure (readDeclaration keyword beforeModifiers) fun failure => do
    for token in rest do
      if failure.verdict != "refused" && !["end", "deriving"].contains (wordOf token) then
        if (← startsLine token) || (wordOf token).startsWith "#" then refuseCommand token
    fail failure

end Proofmill
