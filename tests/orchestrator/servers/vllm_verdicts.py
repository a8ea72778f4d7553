"""Run by the Python that has vLLM. Reads commands and request bodies, and writes what vLLM finds wrong."""

import json
import sys
from pathlib import Path

import vllm
from mistral_common.protocol.instruct.request import ChatCompletionRequest as MistralRequest
from vllm import platforms
from vllm.platforms.cpu import CpuPlatform

# The parser builds its defaults for a device, and there may be no GPU.
platforms._current_platform = CpuPlatform()

from vllm.entrypoints.cli.serve import ServeSubcommand  # noqa: E402
from vllm.entrypoints.common.cli_args import validate_api_server_args  # noqa: E402
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest  # noqa: E402
from vllm.model_executor.models.registry import ModelRegistry  # noqa: E402
from vllm.reasoning import ReasoningParserManager  # noqa: E402
from vllm.tool_parsers import ToolParserManager  # noqa: E402
from vllm.transformers_utils.repo_utils import get_model_path  # noqa: E402
from vllm.utils.argparse_utils import FlexibleArgumentParser  # noqa: E402

SERVE, PARSER = ServeSubcommand(), FlexibleArgumentParser()
SERVE.subparser_init(PARSER.add_subparsers(dest="subparser"))


def verdict(command, body, is_here=False):
    """Where the weights are here, vLLM must also find them with no network."""
    try:
        args = PARSER.parse_args(command[1:])
        SERVE.validate(args)
        validate_api_server_args(args)
        if args.reasoning_parser:
            ReasoningParserManager.get_reasoning_parser(args.reasoning_parser)
        if args.tool_call_parser:
            ToolParserManager.get_tool_parser(args.tool_call_parser)
        if is_here:
            Path(get_model_path(args.model_tag, args.revision), "model.safetensors").stat()
        ChatCompletionRequest.model_validate(body)
        if args.tokenizer_mode == "mistral":
            MistralRequest.from_openai(body["messages"])
    except (Exception, SystemExit) as error:
        return repr(error)
    return None


verdicts = {name: verdict(**case) for name, case in json.load(sys.stdin).items()}
architectures = sorted(ModelRegistry.get_supported_archs())
Path(sys.argv[1]).write_text(
    json.dumps({"version": vllm.__version__, "verdicts": verdicts, "architectures": architectures})
)
