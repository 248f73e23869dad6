package memredis

import (
	"crypto/sha1" //nolint:gosec // Redis names a script by this hash
	"errors"
	"fmt"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// maxStack is the most values that a script may have on Lua's stack, which unpack and table.concat fill.
const maxStack = 1 << 20

// interpreter runs the scripts. They all share one Lua state, as they do in Redis, since making one costs far more than most scripts.
type interpreter struct {
	state *lua.LState
	// loaded are by the hash of their source.
	loaded map[string]*lua.LFunction
	// readOnly is set while a script runs that may not write.
	readOnly bool
}

func scriptCommands() map[string]command {
	byHash := func(readOnly bool) command {
		return command{func(db *DB, args []string) reply { return db.evalHash(args[0], args[1:], readOnly) }, 2, many, scripting}
	}
	bySource := func(readOnly bool) command {
		return command{func(db *DB, args []string) reply {
			name, err := db.loadScript(args[0])
			if err != nil {
				return err
			}
			return db.evalHash(name, args[1:], readOnly)
		}, 2, many, scripting}
	}
	return map[string]command{
		"eval": bySource(false), "eval_ro": bySource(true), "evalsha": byHash(false), "evalsha_ro": byHash(true),
		"script": {(*DB).script, 1, 2, scripting},
	}
}

// script has the subcommands LOAD and FLUSH.
func (db *DB) script(args []string) reply {
	switch {
	case strings.EqualFold(args[0], "flush"):
		clear(db.scripts.loaded)
		return ok
	case strings.EqualFold(args[0], "load") && len(args) == 2:
		name, err := db.loadScript(args[1])
		if err != nil {
			return err
		}
		return name
	}
	return errSyntax
}

// loadScript compiles a script, and returns its hash.
func (db *DB) loadScript(source string) (string, error) {
	if db.scripts.state == nil {
		db.scripts = interpreter{state: db.newLuaState(), loaded: map[string]*lua.LFunction{}}
	}
	name := fmt.Sprintf("%x", sha1.Sum([]byte(source))) //nolint:gosec // see the import
	if db.scripts.loaded[name] == nil {
		compiled, err := db.scripts.state.Load(strings.NewReader(source), "user_script")
		if err != nil {
			return "", fmt.Errorf("ERR Error compiling script: %w", err)
		}
		db.scripts.loaded[name] = compiled
	}
	return name, nil
}

// newLuaState returns a state that has the string, table and math libraries, and no way to reach a file.
// Scripts cannot create global variables, through which one could affect the next.
func (db *DB) newLuaState() *lua.LState {
	l := lua.NewState(lua.Options{SkipOpenLibs: true, RegistryMaxSize: maxStack, RegistryGrowStep: 4096})
	for _, open := range []lua.LGFunction{lua.OpenBase, lua.OpenString, lua.OpenTable, lua.OpenMath} {
		l.SetTop(0)
		open(l)
	}
	l.SetTop(0)
	for _, name := range []string{"dofile", "loadfile", "require", "module", "print", "_printregs"} {
		l.SetGlobal(name, lua.LNil)
	}
	l.SetGlobal("redis", l.SetFuncs(l.NewTable(), map[string]lua.LGFunction{
		"call":  func(l *lua.LState) int { return db.callFromLua(l, true) },
		"pcall": func(l *lua.LState) int { return db.callFromLua(l, false) },
		"error_reply": func(l *lua.LState) int {
			l.Push(toLua(l, errors.New(l.CheckString(1))))
			return 1
		},
	}))
	refuse := func(l *lua.LState) int {
		l.RaiseError("there is no global variable '%s'", l.ToString(2))
		return 0
	}
	l.SetMetatable(l.G.Global, l.SetFuncs(l.NewTable(), map[string]lua.LGFunction{"__index": refuse, "__newindex": refuse}))
	return l
}

// evalHash runs a script. Its arguments are the number of keys, the keys, and the rest.
func (db *DB) evalHash(name string, args []string, readOnly bool) reply {
	keys, err := strconv.Atoi(args[0])
	if err != nil || keys < 0 || keys >= len(args) {
		return errors.New("ERR the number of keys does not fit the arguments")
	}
	l, compiled := db.scripts.state, db.scripts.loaded[strings.ToLower(name)]
	if compiled == nil {
		return errors.New("NOSCRIPT No matching script. Please use EVAL.") //nolint:staticcheck,revive // it is Redis's text
	}
	db.scripts.readOnly = readOnly
	l.G.Global.RawSetString("KEYS", toLua(l, args[1:1+keys]))
	l.G.Global.RawSetString("ARGV", toLua(l, args[1+keys:]))
	defer l.SetTop(0)
	l.Push(compiled)
	err = l.PCall(0, 1, nil)
	if err == nil {
		return fromLua(l.Get(-1))
	}
	// A command's error keeps its own code.
	if raised, isLua := errors.AsType[*lua.ApiError](err); isLua {
		if refusal, isError := fromLua(raised.Object).(error); isError {
			return refusal
		}
	}
	return fmt.Errorf("ERR %w", err)
}

// callFromLua is redis.call if raise is set, and otherwise redis.pcall.
func (db *DB) callFromLua(l *lua.LState, raise bool) int {
	request := make([]string, max(1, l.GetTop()))
	for i := range request {
		arg := l.Get(i + 1)
		if !lua.LVCanConvToString(arg) {
			l.RaiseError("the arguments of a command must be strings or numbers")
		}
		request[i] = arg.String()
	}
	var r reply
	switch c, err := lookUp(request); {
	case err != nil:
		r = err
	case c.access == scripting:
		r = errors.New("ERR This Redis command is not allowed from script")
	case c.access == writes && db.scripts.readOnly:
		r = errors.New("ERR Write commands are not allowed from read-only scripts")
	default:
		r = db.run(c, request[1:])
	}
	if _, failed := r.(error); failed && raise {
		l.Error(toLua(l, r), 0)
	}
	l.Push(toLua(l, r))
	return 1
}

// toLua converts a reply by Redis's rules.
func toLua(l *lua.LState, r reply) lua.LValue {
	tagged := func(tag, text string) lua.LValue {
		t := l.CreateTable(0, 1)
		t.RawSetString(tag, lua.LString(text))
		return t
	}
	switch r := r.(type) {
	case int:
		return lua.LNumber(r)
	case string:
		return lua.LString(r)
	case status:
		return tagged("ok", string(r))
	case error:
		return tagged("err", r.Error())
	case []string:
		list := l.CreateTable(len(r), 0)
		for i, text := range r {
			list.RawSetInt(i+1, lua.LString(text))
		}
		return list
	case []reply:
		list := l.CreateTable(len(r), 0)
		for i, element := range r {
			list.RawSetInt(i+1, toLua(l, element))
		}
		return list
	}
	return lua.LFalse
}

// fromLua converts a script's result by Redis's rules: a number loses its fraction, and a list ends at its first nil.
func fromLua(value lua.LValue) reply {
	switch value := value.(type) {
	case lua.LNumber:
		return int(value)
	case lua.LString:
		return string(value)
	case lua.LBool:
		if value {
			return 1
		}
	case *lua.LTable:
		if text, failed := value.RawGetString("err").(lua.LString); failed {
			return errors.New(string(text))
		} else if text, isStatus := value.RawGetString("ok").(lua.LString); isStatus {
			return status(text)
		}
		list := make([]reply, 0, value.Len())
		for i := 1; value.RawGetInt(i) != lua.LNil; i++ {
			list = append(list, fromLua(value.RawGetInt(i)))
		}
		return list
	}
	return nil
}
