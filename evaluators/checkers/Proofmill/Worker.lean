import Proofmill.Notation
import Proofmill.Reader
/-! Answers each line of JSON with a verdict. No request leaves anything to the next. -/
open Lean Elab Command

namespace Proofmill

structure Request where
  text : String
  opens : Array String
  withNotation : Bool
  elaborate : Bool
  deriving FromJson

structure Answer where
  verdict : String
  errors : Array String
  deriving ToJson

def rememberedHeaders := 100

/-- A header's faults, such as an unknown namespace, are not the statement's. -/
def openHeader (request : Request) : CommandElabM Unit := do
  for line in request.opens do discard (readOpen.over line).run
  modify fun state => { state with messages := {} }

def errors : CommandElabM (Array String) := do
  ((← get).messages.toList.filter (·.severity == .error)).toArray.mapM (·.data.toString)

/-- Any term would do for it, as for `Nat` or `Set α`. -/
def hasDefault (type : Expr) : MetaM Bool := Meta.forallTelescope type fun _ result => do
  if (← Meta.isProp result) || (← Meta.isClass? result).isSome then return false
  return (← Meta.trySynthInstance (← Meta.mkAppM ``Inhabited #[result])) matches .some _

/-- Declares the signature, with no proof, under a name that no library has taken. -/
def declareSignature (given signature : Syntax) (isClaim : Bool) : CommandElabM Unit := do
  let name := given[0].getId.getPrefix ++ `proofmillStatement
  let levels := if given.isMissing then mkNullNode else given[1]
  let id : TSyntax ``Parser.Command.declId := ⟨mkNode ``Parser.Command.declId #[mkIdent name, levels]⟩
  let signature : TSyntax ``Parser.Command.declSig := ⟨signature⟩
  elabCommand (← if isClaim then `(theorem $id:declId $signature:declSig := sorry)
    else `(axiom $id:declId $signature:declSig))
  if (← get).messages.hasErrors then return
  let some declared := ((← getEnv).find? (name.replacePrefix `_root_ .anonymous)).filter (!·.type.hasSorry)
    | throwError "The statement does not elaborate in full."
  if !isClaim && (← liftTermElabM (hasDefault declared.type)) then throwError noBody

/-- It keeps its name, by which it may call itself, in a namespace of its own if a library has taken that. -/
def declareDefinition (command : Syntax) : CommandElabM Unit := do
  let env ← getEnv
  let taken := (command.find? (·.isOfKind ``Parser.Command.declId)).any (env.contains ·[0].getId)
  let currNamespace := if taken then `proofmillStatement else .anonymous
  modifyScope ({ · with isNoncomputable := true, currNamespace })
  elabCommand command

def elaborate (statement : Statement) : CommandElabM Answer := do
  match statement with
  | .claim name signature => declareSignature name signature true
  | .construction name signature => declareSignature name signature false
  | .definition command => declareDefinition command
  let found ← errors
  if found.any fun error => (error.splitOn "(deterministic) timeout").length > 1 then return ⟨"timeout", found⟩
  return ⟨if found.isEmpty then "ok" else "type_error", found⟩

def answer (request : Request) : CommandElabM Answer := do
  match ← (readStatement.over request.text).run with
  | .error failure => return ⟨failure.verdict, #[failure.message]⟩
  | .ok statement => if request.elaborate then elaborate statement else return ⟨"ok", #[]⟩

def serve (requests answers : IO.FS.Handle) : CommandElabM Unit := do
  let send (value : Json) : IO Unit := do answers.putStrLn value.compress; answers.flush
  let strict (options : Options) := (options.setBool `autoImplicit false).setBool `Elab.async false
  modifyScope fun scope => { scope with opts := strict scope.opts }
  let plain ← get
  activateScoped `Proofmill.Notation
  let withNotation ← get
  send (toJson ((← getEnv).header.moduleNames.map toString))
  let mut opened : List ((Bool × Array String) × State) := []
  repeat
    let line ← requests.getLine
    if line.isEmpty then break
    let request : Request ← IO.ofExcept (Json.parse line >>= fromJson?)
    let header := (request.withNotation, request.opens)
    if let some state := opened.lookup header then set state else
      set (if request.withNotation then withNotation else plain)
      openHeader request
      opened := (header, ← get) :: opened.take rememberedHeaders
    let result ← try answer request catch error =>
      pure ⟨if request.elaborate then "type_error" else "syntax_error", #[← error.toMessageData.toString]⟩
    send (toJson result)

elab "#proofmill_serve" requests:str answers:str lifeline:str : command => do
  let lifeline ← IO.FS.Handle.mk lifeline.getString .read
  let watch : IO Unit := do discard lifeline.getLine; IO.Process.exit 0
  discard (IO.asTask watch .dedicated)
  -- Without `snap?`, tactics report nothing to the frontend, which would keep it all.
  withReader ({ · with snap? := none }) do
    serve (← IO.FS.Handle.mk requests.getString .read) (← IO.FS.Handle.mk answers.getString .write)

end Proofmill
