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

def syntaxError (message : String) : Failure := ⟨"syntax_error", message⟩

def hole := syntaxError "The statement itself holds a `sorry`."

def words (text : String) : NameSet :=
  ((text.replace "\n" " ").splitOn " ").foldl (fun set word => set.insert (.mkSimple word)) {}

def listed (set : NameSet) (word : String) : Bool := set.contains (.mkSimple word)

/-- Lean's own terms, under `Lean.Parser.Term`. -/
def coreTerms := words "app arrow depArrow forall fun proj pipeProj dotIdent explicit explicitUniv paren tuple
  typeAscription anonymousCtor structInst type sort prop hole syntheticHole cdot let have let_fun haveI letI show
  suffices match nomatch nofun inaccessible namedPattern subst byTactic open inferInstanceAs noImplicitLambda typeOf
  binop binop_lazy binrel binrel_no_prop unop leftact rightact noindex omission let_delayed letMVar waitIfTypeMVar
  letrec do nestedAction termReturn termFor termUnless doLet doLetElse doLetRec doLetArrow doReassign doReassignElse
  doReassignArrow doHave doIf doUnless doFor doMatch doBreak doContinue doReturn doRepeat doWhile doRepeatUntil doExpr
  doNested"

def otherTerms : List Name :=
  [`num, `scientific, `str, `char, `choice, `coeNotation, `coeFunNotation, `coeSortNotation, `Lean.calc]

def tactics := words "( · . <;> all_goals and_intros apply assumption assumption_mod_cast by_cases cases classical
  congr constructor contradiction decide delta dsimp erw exact exact_mod_cast exfalso ext field_simp first
  get_elem_tactic have infer_instance intro intros left let lia linarith nlinarith norm_cast norm_num obtain omega
  positivity push_cast rcases refine rfl right ring ring_nf rintro rw rwa show simp simp_all simp_rw simpa subst
  tauto trivial try unfold use with_reducible decreasing_tactic simp_wf
  abel ac_rfl aesop apply_rules by_contra bv_omega calc case change clear clean_wf continuity convert decreasing_with
  exists false_or_by_contra fin_cases fun fun_induction fun_prop funext gcongr generalize grind group haveI if
  induction injection interval_cases letI match measurability next nofun nomatch push_neg rename_i repeat replace
  revert simp_arith skip specialize split split_ifs subst_vars suffices symm decreasing_trivial refine'
  aesop_cat bddDefault isBoundedDefault uniqueDiffWithinAt_Ici_Iic_univ volume_tac"

/-- As in `simp +arith`. Any other configuration is a term that Lean evaluates. -/
def tacticFlags := words "arith contextual decide failIfUnchanged ground kernel zeta zetaDelta"

/-- The symbols of Mathlib and of core notation build terms. What runs code is spelled with other words than these. -/
def symbolWords := words "Type* Sort* in with fbinop%"

/-- Wherever they stand: as a keyword, or as a part of a name. -/
def codeWords := words "by_elab run_tac run_cmd run_elab run_meta eval% eval_expr include_str native_decide bv_decide
  bv_check native unsafe implemented_by extern reduceBool reduceNat ofReduceBool ofReduceNat trustCompiler unsafeIO
  unsafeEIO unsafeBaseIO unsafeCast autoParam"

/-- Lean keeps the tactic of `(h : p := by tactic)` under such a name, and runs it wherever `h` is left out. -/
def isStoredTactic (name : Name) : Bool := name.components.any (·.toString.startsWith "_auto")

def checkWord : Syntax → CheckM Unit
  | .atom _ word => if listed codeWords word then fail (refusal s!"`{word}`") else pure ()
  | .ident _ _ name@(.str .anonymous word) _ =>
    if codeWords.contains name || word.startsWith "_auto" then fail (refusal s!"`{name}`") else pure ()
  | .ident _ _ name _ =>
    let parts := name.eraseMacroScopes.components
    if parts.any codeWords.contains || parts.dropLast.contains `IO || isStoredTactic name
    then fail (refusal s!"`{name}`") else pure ()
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
def allowedParts (env : Environment) (modules : Array Name) (stx : Syntax) (allowSorry : Bool) :
    CheckM (Array Syntax) := do
  let .node _ kind parts := stx
    | checkWord stx
      if stx.isIdent && stx.getId.eraseMacroScopes.components.contains `sorryAx then fail hole
      return #[]
  if kind == nullKind || otherTerms.contains kind then return parts
  let last := match kind with | .str _ last => last | _ => ""
  if kind.getPrefix == `Lean.Parser.Term && listed coreTerms last then return parts
  if kind == ``Parser.Term.sorry then return ← if allowSorry then pure #[] else fail hole
  -- In the value of a notation, it would be run as a macro.
  if stx.isAntiquot || stx.isAntiquotSplice || stx.isAntiquotSuffixSplice || stx.isTokenAntiquot then
    fail (syntaxError "A `$` stands directly before a term, as only a macro may have it.")
  if kind == ``Parser.Term.attributes then fail (refusal "An attribute inside a definition")
  if (last == "posConfigItem" || last == "negConfigItem") && tacticFlags.contains stx[1].getId then return #[]
  if last == "config" || last.endsWith "ConfigItem" then fail (refusal "A tactic's configuration")
  if inCategory env `tactic kind then
    let word := leadingWord stx
    if word == "sorry" || word == "admit" then return ← if allowSorry then pure #[] else fail hole
    -- A rule of `aesop` can be a program.
    if word == "aesop" && (stx.find? fun part => part.isToken "(").isSome then fail (refusal "A rule of `aesop`")
    if listed tactics word then return parts else fail (refusal s!"In a statement, the tactic `{word}`")
  if inCategory env `doElem kind || inCategory env `grind kind then fail (refusal s!"In a statement, `{leadingWord stx}`")
  let elaborated := !(Term.termElabAttribute.getEntries env kind).isEmpty
  let expanded := !(macroAttribute.getEntries env kind).isEmpty
  if !(elaborated || expanded) || isKnownSymbol env modules stx then return parts
  if elaborated || kind.getPrefix == `Lean.Parser.Term && inCategory env `term kind then
    fail (refusal s!"In a statement, `{leadingWord stx}`")
  let expansion : Command.CommandElabM _ := liftMacroM (expandMacroImpl? env stx)
  match ← expansion with
  | some (_, .ok result) => return #[result]
  | _ => return parts

def valueKinds := [``Parser.Command.declValSimple, ``Parser.Command.declValEqns, ``Parser.Command.whereStructInst]

/-- A helper may leave its value open, as an answer that is asked for does. -/
def guard (stx : Syntax) (sorryInValue := false) : CheckM Unit := do
  let env ← getEnv
  let modules := env.header.moduleNames
  let mut waiting := #[(stx, false)]
  repeat
    let some (next, allowed) := waiting.back? | break
    waiting := waiting.pop
    unless next.isAtom do
      let allowed := allowed || sorryInValue && valueKinds.any next.isOfKind
      waiting := waiting ++ (← allowedParts env modules next allowed).map (·, allowed)

end Proofmill
