package configs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/knadh/koanf/v2"
)

const (
	// fileSuffix is added to a secret's key to name a file that holds the secret.
	fileSuffix     = "_file"
	maxSecretBytes = 64 << 10
)

// IsSecret reports whether a setting's value must never be shown or written. It goes by the end of the key, so that a new
// backend's password needs no change here.
var IsSecret = regexp.MustCompile(`(^|[._])(password|token|api_key|dsn|secret)$`).MatchString

func secretKeys() []string {
	return slices.DeleteFunc(Keys(), func(key string) bool { return !IsSecret(key) })
}

// AllKeys returns Keys, and the keys that name a file in a secret's place, such as redis.password_file.
func AllKeys() []string {
	keys := Keys()
	for _, key := range secretKeys() {
		keys = append(keys, key+fileSuffix)
	}
	return keys
}

// override applies one source's values. Setting a secret or its file replaces both of them from earlier sources.
func override(k *koanf.Koanf, values map[string]string) (err error) {
	for _, key := range secretKeys() {
		_, direct := values[key]
		if _, filed := values[key+fileSuffix]; direct || filed {
			k.Delete(key)
			k.Delete(key + fileSuffix)
		}
	}
	for key, value := range values {
		err = errors.Join(err, set(k, key, value))
	}
	return err
}

// readSecrets puts each secret file's content in its setting's place. No error quotes a value or
// a path, since a user may have given the secret itself as the path.
func readSecrets(k *koanf.Koanf) (err error) {
	for _, key := range secretKeys() {
		path := k.String(key + fileSuffix)
		k.Delete(key + fileSuffix)
		value, isText := k.Get(key).(string)
		switch {
		case !isText && k.Get(key) != nil: // YAML would read an unquoted 0123 as the number 83
			err = errors.Join(err, fmt.Errorf("%s must be text: put it in quotes", key))
		case path != "" && value != "":
			err = errors.Join(err, fmt.Errorf("both %s and %[1]s%s are set; use one", key, fileSuffix))
		case path != "":
			secret, readErr := readSecret(path)
			err = errors.Join(err, under(key+fileSuffix, readErr), k.Set(key, secret))
		}
	}
	for _, key := range k.Keys() {
		if strings.HasSuffix(key, fileSuffix) && strings.Contains(k.String(key), "-----BEGIN") {
			err = errors.Join(err, fmt.Errorf("%s must be a file's path, not its content", key))
		}
	}
	return err
}

func readSecret(path string) (string, error) {
	var data []byte
	f, err := os.Open(path)
	if err == nil {
		defer f.Close()
		data, err = io.ReadAll(io.LimitReader(f, maxSecretBytes+1))
	}
	if withPath, ok := errors.AsType[*fs.PathError](err); ok {
		return "", withPath.Err
	}
	secret := strings.TrimRight(strings.TrimPrefix(string(data), "\ufeff"), "\r\n")
	switch {
	case len(data) > maxSecretBytes:
		return "", fmt.Errorf("the file is larger than %d KiB", maxSecretBytes>>10)
	case secret == "": // otherwise a failed mount would turn the token off
		return "", errors.Join(err, errors.New("the file is empty"))
	}
	return secret, err
}

// quotedValue matches the places where the YAML parser's errors quote a value, which may be a secret.
// The parser reads a password that starts with * as the name of an anchor.
var quotedValue = regexp.MustCompile("(?s)anchor '.*'|`.*`")

func withoutValues(err error) error {
	return errors.New(quotedValue.ReplaceAllStringFunc(err.Error(), func(quoted string) string {
		if strings.HasPrefix(quoted, "anchor") {
			return "anchor (put a value that starts with * in quotes)"
		}
		return "text"
	}))
}
