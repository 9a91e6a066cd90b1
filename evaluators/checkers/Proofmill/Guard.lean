import Lean
/-! Which syntax may be elaborated. Whatever has an elaborator and is not listed here is refused. -/
open Lean Elab

namespace Proofmill

structure Failure where
  verdict : String
  message : String

abbrev CheckM := ExceptT Failure Command.CommandElabM

def fail [MonadExceptOf Failure m] (failure : Failure) : m α := throwThe Failure failure

def refusal (what : String) : Failure := ⟨"refused", s!"{what} could run code, so it is not allowed."⟩

def hole : Failure := ⟨"syntax_error", "The statement itself holds a `sorry`."⟩

def words (text : String) : NameSet :=
  ((text.replace "\n" " ").splitOn " ").foldl (fun set word => set.insert (.mkSimple word)) {}

def listed (set : NameSet) (word : String) : Bool := set.contains (.mkSimple word)

/-- Lean's own terms, under `Lean.Parser.Term`. -/
def coreTerms := words "app arrow depArrow forall fun proj pipeProj dotIdent explicit explicitUniv paren tuple
  typeAscription anonymousCtor structInst type sort prop hole syntheticHole cdot let have let_fun haveI letI show
  suffices match nomatch nofun inaccessible namedPattern subst byTactic open inferInstanceAs noImplicitLambda typeOf
  binop binop_lazy binrel binrel_no_prop unop leftact rightact noindex omission let_delayed letMVar waitIfTypeMVar"

def otherTerms : List Name :=
  [`num, `scientific, `str, `char, `choice, `coeNotation, `coeFunNotation, `coeSortNotation, `Lean.calc]

def tactics := words "( · . <;> all_goals and_intros apply assumption assumption_mod_cast by_cases cases classical
  congr constructor contradiction decide delta dsimp erw exact exact_mod_cast exfalso ext field_simp first
  get_elem_tactic have infer_instance intro intros left let lia linarith nlinarith norm_cast norm_num obtain omega
  positivity push_cast rcases refine rfl right ring ring_nf rintro rw rwa show simp simp_all simp_rw simpa subst
  tauto trivial try unfold use with_reducible decreasing_tactic simp_wf
  aesop_cat bddDefault isBoundedDefault uniqueDiffWithinAt_Ici_Iic_univ volume_tac"

/-- The symbols of Mathlib and of core notation build terms. What runs code is spelled with other words than these. -/
def symbolWords := words "Type* Sort* in with fbinop%"

/-- Wherever they stand: as a keyword, or as a part of a name. -/
def codeWords := words "by_elab run_tac run_cmd run_elab run_meta eval% eval_expr include_str native_decide bv_decide
  bv_check native unsafe implemented_by extern reduceBool reduceNat ofReduceBool ofReduceNat trustCompiler unsafeIO
  unsafeEIO unsafeBaseIO unsafeCast"

def checkWord : Syntax → CheckM Unit
  | .atom _ word => if listed codeWords word then fail (refusal s!"`{word}`") else pure ()
  | .ident _ _ name@(.str .anonymous _) _ => if codeWords.contains name then fail (refusal s!"`{name}`") else pure ()
  | .ident _ _ name _ =>
    let parts := name.eraseMacroScopes.components
    if parts.any codeWords.contains || parts.dropLast.contains `IO then fail (refusal s!"`{name}`") else pure ()
  | _ => pure ()

/-- The keywords and symbols of a piece of syntax, without those of its parts. -/
partial def ownAtoms (stx : Syntax) : Array String :=
  stx.getArgs.foldl (init := #[]) fun found part => match part with
    | .atom _ word => found.push word
    | .node _ kind _ => if kind == nullKind || kind == groupKind || kind.getRoot == `token || kind == `patternIgnore
      then found ++ ownAtoms part else found
    | _ => found

def isWord (atom : String) : Bool := (atom.toList.zip (atom.toList.drop 1)).any fun (a, b) => a.isLower && b.isLower

def isKnownSymbol (env : Environment) (modules : Array Name) (stx : Syntax) : Bool := Id.run do
  let some index := env.getModuleIdxFor? stx.getKind | return false
  let source := modules[index.toNat]!
  return (source == `Init.Notation || source.getRoot == `Mathlib || source.getRoot == `Batteries) &&
    (ownAtoms stx).all fun atom => !isWord atom || listed symbolWords atom

def leadingWord (stx : Syntax) : String :=
  (ownAtoms stx)[0]?.getD (((stx.find? (·.isAtom)).map (·.getAtomVal)).getD (toString stx.getKind))

def inCategory (env : Environment) (category kind : Name) : Bool :=
  ((Parser.parserExtension.getState env).categories.find? category).any (·.kinds.contains kind)

/-- What is left to look at, if this node is allowed. A macro cannot do IO, so it is judged by its expansion. -/
def allowedParts (env : Environment) (modules : Array Name) (stx : Syntax) : CheckM (Array Syntax) := do
  let .node _ kind parts := stx
    | checkWord stx
      if stx.isIdent && stx.getId.eraseMacroScopes.components.contains `sorryAx then fail hole
      return #[]
  if kind == nullKind || otherTerms.contains kind then return parts
  let last := match kind with | .str _ last => last | _ => ""
  if kind.getPrefix == `Lean.Parser.Term && listed coreTerms last then return parts
  if kind == ``Parser.Term.sorry then fail hole
  if kind == ``Parser.Term.attributes then fail (refusal "An attribute inside a definition")
  if last == "config" || last.endsWith "ConfigItem" then fail (refusal "A tactic's configuration")
  if inCategory env `tactic kind then
    let word := leadingWord stx
    if word == "sorry" || word == "admit" then fail hole
    if listed tactics word then return parts else fail (refusal s!"In a statement, the tactic `{word}`")
  let elaborated := !(Term.termElabAttribute.getEntries env kind).isEmpty
  let expanded := !(macroAttribute.getEntries env kind).isEmpty
  if !(elaborated || expanded) || isKnownSymbol env modules stx then return parts
  if elaborated || kind.getPrefix == `Lean.Parser.Term && inCategory env `term kind then
    fail (refusal s!"In a statement, `{leadingWord stx}`")
  let expansion : Command.CommandElabM _ := liftMacroM (expandMacroImpl? env stx)
  match ← expansion with
  | some (_, .ok result) => return #[result]
  | _ => return parts

def guard (stx : Syntax) : CheckM Unit := do
  let env ← getEnv
  let modules := env.header.moduleNames
  let mut waiting := #[stx]
  repeat
    let some next := waiting.back? | break
    waiting := waiting.pop
    unless next.isAtom do waiting := waiting ++ (← allowedParts env modules next)

end Proofmill
