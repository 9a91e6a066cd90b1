import Proofmill.Notation
import Proofmill.Reader
/-! Answers each line of JSON with a verdict. No request leaves anything to the next. -/
open Lean Elab Command

namespace Proofmill

structure Request where
  text : String
  header : String
  withNotation : Bool
  elaborate : Bool
  deriving FromJson

structure Answer where
  verdict : String
  errors : Array String
  helper : String := ""
  read : String := ""
  deriving ToJson

def rememberedHeaders := 100

def errors : CommandElabM (Array String) := do
  ((← get).messages.toList.filter (·.severity == .error)).toArray.mapM (·.data.toString)

def answer (request : Request) : CommandElabM Answer := do
  match ← (readStatement.over request.text false request.elaborate).run with
  | .error failure => return { verdict := failure.verdict, errors := #[failure.message] }
  | .ok { helper, read, .. } =>
    let errors ← errors
    if errors.isEmpty then return { verdict := "ok", errors }
    let isSlow := errors.any fun error => (error.splitOn "(deterministic) timeout").length > 1
    return { verdict := if isSlow then "timeout" else "type_error", errors, helper, read }

def serve (receive : BaseIO String) (send : Json → IO Unit) : CommandElabM Unit := do
  let strict (options : Options) := (options.setBool `autoImplicit false).setBool `Elab.async false
  modifyScope fun scope => { scope with opts := strict scope.opts, isNoncomputable := true }
  let plain ← get
  activateScoped `Proofmill.Notation
  let withNotation ← get
  send (toJson ((← getEnv).header.moduleNames.map toString))
  let mut opened : List ((Bool × Bool × String) × State) := []
  repeat
    let line ← receive
    let request : Request ← IO.ofExcept (Json.parse line >>= fromJson?)
    let header := (request.withNotation, request.elaborate, request.header)
    if let some state := opened.lookup header then set state else
      set (if request.withNotation then withNotation else plain)
      discard (readHeader.over request.header true request.elaborate).run
      opened := (header, ← get) :: opened.take rememberedHeaders
    let result ← try answer request catch error =>
      let verdict := if request.elaborate then "type_error" else "syntax_error"
      pure { verdict, errors := #[← error.toMessageData.toString] }
    send (toJson result)

elab "#proofmill_serve" mark:str : command => do
  let requests : Std.Channel.Sync String ← Std.Channel.Sync.new
  -- A command's streams are caught, and another thread's are not. That one also ends a process that is busy.
  let listen : IO Unit := do
    repeat
      let line ← (← IO.getStdin).getLine
      if line.isEmpty then IO.Process.exit 0
      requests.send line
  discard (IO.asTask listen .dedicated)
  let answers ← IO.wait (← BaseIO.asTask IO.getStdout .dedicated)
  let send (value : Json) : IO Unit := do answers.putStrLn (mark.getString ++ value.compress); answers.flush
  -- Without `snap?`, tactics report nothing to the frontend, which would keep it all.
  withReader ({ · with snap? := none }) do serve requests.recv send

end Proofmill
