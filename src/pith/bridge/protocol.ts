/** Generated from `host/protocol` by `scripts/protocol`. Do not edit. */

export interface Events {
	hello: { params: Hello; result: number };
	close: { params: Close; result: null };
	changed: { params: Changed; result: null };
	before_tree: { params: BeforeTree; result: TreeAnswer };
	after_tree: { params: AfterTree; result: null };
	input: { params: Input; result: null };
	run_starting: { params: RunStarting; result: null };
	incoming: { params: Incoming; result: null };
	last_message: { params: LastMessage; result: null };
	turn_end: { params: TurnEnd; result: Drafts | null };
	before_settle: { params: BeforeSettle; result: Drafts | null };
	run_ended: { params: RunEnded; result: null };
	before_compact: { params: BeforeCompact; result: HookAnswer };
	after_offer: { params: AfterOffer; result: null };
	before_request: { params: BeforeRequest; result: Compaction | null };
	tool_call: { params: ToolCalled; result: Blocked | null };
	recall: { params: Recall; result: RecallAnswer };
	command: { params: Command; result: NewSession | null };
	complete: { params: Complete; result: Array<Completion> | null };
}

export interface Reports {
	request_start: RequestStarted;
	request_progress: RequestProgressed;
	request_end: RequestEnded;
}

export interface Services {
	state: { params: GetState; result: PiState };
	branch: { params: GetBranch; result: Array<any> };
	trust: { params: GetTrust; result: TrustFacts };
	model: { params: GetModel; result: Model | null };
	models: { params: GetModels; result: Catalogue };
	defaults: { params: GetDefaults; result: Defaults };
	summarize: { params: Summarize; result: Summarized };
	prime: { params: PrimeCache; result: null };
	append: { params: Append; result: null };
	bill: { params: AddUsage; result: null };
	steer: { params: Steer; result: null };
	compact: { params: Compact; result: null };
	commit: { params: Commit; result: null };
	edit: { params: Edit; result: null };
	idle: { params: WaitForIdle; result: null };
	emit: { params: Emit; result: null };
	handoff: { params: HandOff; result: Gate };
	notify: { params: Notify; result: null };
	view: { params: View; result: null };
	open_panel: { params: OpenPanel; result: null };
	hold_panel: { params: HoldPanel; result: null };
	show_screen: { params: ShowScreen; result: Answer };
	typed: { params: GetTyped; result: string };
	select_dialog: { params: SelectDialog; result: string | null };
	edit_dialog: { params: EditDialog; result: string | null };
}

export type AddUsage = {
	provider: string;
	model: string;
	usage: Usage;
	note: string;
	kind: string;
};

export type AfterOffer = {};

export type AfterTree = {
	oldLeafId: string | null;
	hasSummary: boolean;
};

export type Answer = {
	key: string;
	value?: string;
	edited?: boolean;
	checked?: Array<string>;
	query?: string;
	view?: string;
	width?: number;
	height?: number;
};

export type Append = {
	customType: string;
	data: any;
};

export type BeforeCompact = {
	reason: "manual" | "overflow" | "threshold";
	instructions?: string;
};

export type BeforeRequest = {};

export type BeforeSettle = {
	outcome: string;
};

export type BeforeTree = {
	commonAncestorId: string | null;
	instructions?: string;
};

export type Blocked = {
	reason: string;
};

export type Catalogue = {
	all: Array<Model>;
	scoped: Array<string>;
};

export type Changed = {};

export type Close = {};

export type Command = {
	name: string;
	args: string;
};

export type Commit = {
	leafId: string | null;
	compaction: Compaction;
};

export type Compact = {
	instructions: string;
};

export type Compaction = {
	summary: string;
	firstKeptEntryId: string;
	tokensBefore: number;
	details: any;
	usage?: Usage;
};

export type CompactionSettings = {
	enabled: any;
	reserveTokens: number;
	keepRecentTokens: number;
};

export type Compat = {
	supportsMidConvoSystemMessages?: boolean;
	supportsMidConvoToolChanges?: boolean;
	requiresAssistantAfterToolResult?: boolean;
	thinkingFormat?: string;
	chatTemplateKwargs?: any;
};

export type Complete = {
	name: string;
	prefix: string;
};

export type Completion = {
	value: string;
	label: string;
	description: string;
};

export type Cost = {
	input: number;
	output: number;
	cacheRead: number;
	cacheWrite: number;
	total: number;
};

export type CustomData = {
	customType: string;
	data: any;
};

export type Defaults = {
	level: string;
	model?: string | null;
};

export type Drafts = {
	drafts: Array<any>;
	continueRun: boolean;
};

export type Edit = {
	drafts: Array<any>;
};

export type EditDialog = {
	title: string;
	value: string;
};

export type Emit = {
	channel: string;
	data: any;
};

export type EngineMemory = {
	isOff: boolean;
	oneRequestAtATime: boolean;
	forbidsFallback: boolean;
	greeted: boolean;
	rival: Rival | null;
	forkFailures: number;
	forksToSkip: number;
	unbilled: Spent | null;
	sentPrompts: Array<SentPrompt>;
	saidOnce: Array<string>;
};

export type Entry = {
	type: "Entry";
	title: string;
	text: string;
	problem: string;
	cancel: string;
	keys: Partial<Record<string, string>>;
	value: string;
	multiline: boolean;
};

export type FilePaths = {
	read: Array<string>;
	modified: Array<string>;
};

export type ForkBody = {
	type: "fork";
	number: number;
	path: Array<string | number>;
	items: Array<any>;
	before: Array<any>;
	effort: any | null;
	hasImages: boolean;
};

export type Gate = {
	cancel: boolean;
	handoffEntryId?: any;
	rival?: string;
};

export type GetBranch = {};

export type GetDefaults = {};

export type GetModel = {
	provider: string;
	id: string;
	level: string;
	route: boolean;
};

export type GetModels = {};

export type GetState = {};

export type GetTrust = {};

export type GetTyped = {};

export type HandOff = {
	channel: string;
	reason: "manual" | "overflow" | "threshold";
	instructions: string;
	preparation: Preparation | null;
	asksRivals: boolean;
};

export type Hello = {
	protocol: number;
	agentDir: string;
	cwd: string;
	mode: "json" | "print" | "rpc" | "tui";
	sessionId?: string;
	sessionFile?: string | null;
	parentSession?: string;
	isNewFork?: boolean;
	canBill?: boolean;
	takenCommands?: Array<string>;
	lostParts?: Array<"events" | "headers" | "payloads" | "routes" | "saving">;
	memory?: EngineMemory;
};

export type HoldPanel = {
	panel: string;
};

export type HookAnswer = {
	compaction: Compaction | null;
	leaveToPi: FilePaths | null;
};

export type Incoming = {
	message: any;
	piTokens?: number | null;
};

export type Input = {
	text: string;
	source: string;
	isQueued: boolean;
};

export type JobRequest = {
	jobId: string;
	requestId: string;
	provider: string;
	model: string;
	baseUrl: string;
	thinkingLevel: string;
	messageCount: number;
	isFork: boolean;
	maxTokens?: number | null;
};

export type LastMessage = {
	message: any;
	tooLong: boolean;
};

export type LastRequest = {
	number: number;
	leafId: string;
	model: string;
	thinkingLevel: string;
	sentAt: number;
	usedAt: number;
	hasEffortItem?: boolean;
};

export type LeftSummary = {
	summary: string;
	details: any;
	usage?: Usage;
};

export type Menu = {
	type: "Menu";
	title: string;
	text: string;
	problem: string;
	cancel: string;
	keys: Partial<Record<string, string>>;
	rows: Array<Row>;
	at: string;
	checked: Array<string>;
	multiple: boolean;
	query: string | null;
	views: Partial<Record<string, Array<string>>>;
	view: string;
};

export type Model = {
	provider: string;
	id: string;
	name?: string;
	api?: string;
	baseUrl?: string;
	contextWindow?: number;
	maxTokens?: number;
	cost?: Prices;
	promptCache?: Partial<Record<string, number>> | null;
	cacheRetention?: string | null;
	compat?: Compat;
	isSubscription?: boolean;
	levels?: Array<string>;
	level?: string;
	authenticated?: boolean;
};

export type ModelReply = {
	message: any;
	tooLong: boolean;
};

export type NativeBody = {
	type: "native";
	preparation: any;
	instructions: string;
};

export type NewSession = {
	entries: Array<CustomData>;
	compaction: Compaction;
	warning: string;
	firstMessage: string;
};

export type Notify = {
	text: string;
	level: "error" | "info" | "warning";
	stderr: boolean;
	afterRedraw: boolean;
};

export type OpenPanel = {
	panel: string;
};

export type Page = {
	type: "Page";
	title: string;
	text: string;
	problem: string;
	cancel: string;
	keys: Partial<Record<string, string>>;
	rows: Array<Array<Span>>;
	status: string;
	prompt: string;
	typed: string;
	width: number;
	height: number;
};

export type PiState = {
	entries: Array<any>;
	leafId: string | null;
	thinkingLevel: string;
	compaction: CompactionSettings;
	retries: any;
	tools: Array<string>;
	model?: Model | null;
	routed?: Model | null;
	lastRequest?: LastRequest | null;
	hasRequestFilter?: boolean;
};

export type Preparation = {
	firstKeptEntryId: string;
	historyIds: Array<string>;
	turnPrefixIds: Array<string>;
	isSplitTurn: boolean;
	tokensBefore: number;
	files: FilePaths;
	previousSummary: string | null;
};

export type Prices = {
	input?: number;
	output?: number;
	cacheRead?: number;
	cacheWrite?: number;
	tiers?: Array<Tier>;
};

export type PrimeCache = {};

export type PromptBody = {
	type: "prompt";
	system: string;
	user: string;
};

export type Recall = {
	query?: string | null;
	id?: string | null;
	all?: boolean;
};

export type RecallAnswer = {
	text: string;
	imagesOf: string | null;
	images: Array<any>;
};

export type RequestEnded = {
	request: JobRequest;
	reply: ModelReply;
	durationMs: number;
};

export type RequestProgressed = {
	request: JobRequest;
	characters: number;
};

export type RequestStarted = {
	request: JobRequest;
};

export type Rival = {
	name: string;
	cancels: boolean;
	times: number;
	turnsLeft: number;
};

export type Row = [string, string, string, string, string, string, string];

export type RunEnded = {};

export type RunStarting = {};

export type SelectDialog = {
	title: string;
	options: Array<string>;
};

export type SentPrompt = {
	checksum: number;
	isExtensions: boolean;
	isQueued: boolean;
};

export type ShowScreen = {
	panel: string;
	screen: Menu | Entry | Page;
};

export type Span = ["accent" | "error" | "heading" | "hit" | "mdCode" | "muted" | "success" | "text" | "warning", string];

export type Spent = {
	jobId: string;
	provider: string;
	model: string;
	usage: Usage;
};

export type Steer = {
	customType: string;
	content: string;
	display: boolean;
};

export type Summarize = {
	jobId: string;
	provider: string;
	id: string;
	level: string;
	replyLimit: number;
	body: PromptBody | NativeBody | ForkBody;
	headers: Partial<Record<string, string>>;
};

export type Summarized = {
	replies: Array<ModelReply>;
	summary?: string | null;
	error?: string | null;
};

export type Tier = {
	input?: number;
	output?: number;
	cacheRead?: number;
	cacheWrite?: number;
	inputTokensAbove?: number;
};

export type ToolCalled = {};

export type TreeAnswer = {
	summary?: LeftSummary;
	cancel?: boolean;
};

export type TrustFacts = {
	trusted: boolean;
	saved: boolean | null;
	byDefault: string;
	asked: boolean;
	approved?: boolean | null;
};

export type TurnEnd = {
	outcome: string;
	drafts: Array<any>;
};

export type Usage = {
	input: number;
	output: number;
	cacheRead: number;
	cacheWrite: number;
	totalTokens: number;
	cost: Cost;
};

export type View = {
	watch: Array<"agent_before_settle" | "agent_end" | "context" | "tool_call" | "turn_end" | "turn_start">;
	boundThinking: Partial<Record<string, Array<string>>>;
	joinsSummaryToPrompt: boolean;
	status: Array<string>;
	waiting: string | null;
	tool: any | null;
	memory: EngineMemory;
};

export type WaitForIdle = {};
